"""LeNet with ReLU and max-pooling, for 28×28 grey images in ten classes; lenet.toml runs it."""

import torch
from torch import nn
from torch.nn.functional import max_pool2d, relu


class LeNet(nn.Module):
    """It takes images of shape (batch, 1, 28, 28), and returns logits of shape (batch, 10)."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 6, 5), nn.Conv2d(6, 16, 5)
        self.head = nn.Sequential(nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        hidden = max_pool2d(relu(self.first(images)), 2)
        hidden = max_pool2d(relu(self.second(hidden)), 2)
        return self.head(hidden.flatten(1))
