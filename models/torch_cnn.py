"""A small convolutional network for grey images of any size in ten classes; torch_cnn.toml runs it."""

from torch import nn


class Cnn(nn.Sequential):
    """It takes images of shape (batch, 1, height, width), and returns logits of shape (batch, 10)."""

    def __init__(self, channels: int = 16) -> None:
        super().__init__(
            nn.Conv2d(1, channels, kernel_size=3, padding=1),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.AdaptiveMaxPool2d(4),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(channels * 4 * 4, 10),
        )
