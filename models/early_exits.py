"""A network with an exit after each block, so that a part of an upload is a whole model; early_exits.toml runs it."""

import torch
from torch import nn


class EarlyExits(nn.Module):
    """It returns a list of logits, shallowest first. simfl finds which parameters each exit needs."""

    def __init__(self, depth: int = 3, width: int = 32, classes: int = 10) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LazyLinear(width), nn.BatchNorm1d(width), nn.ReLU()) for _ in range(depth)
        )
        self.exits = nn.ModuleList(nn.Linear(width, classes) for _ in range(depth))

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        logits = []
        for block, exit_ in zip(self.blocks, self.exits, strict=True):
            features = block(features)
            logits.append(exit_(features))
        return logits
