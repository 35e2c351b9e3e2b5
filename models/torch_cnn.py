"""A small convolutional network for square grey images in ten classes; torch_cnn.toml runs it."""

import math

import torch
from torch import nn


class Cnn(nn.Module):
    """simfl passes flat features of shape (batch, pixels), and wants logits of shape (batch, classes)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 16, kernel_size=3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.AdaptiveMaxPool2d(4),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(16 * 4 * 4, 10),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        side = math.isqrt(features.shape[1])
        return self.layers(features.view(-1, 1, side, side))
