"""What a sum in the air does to the updates. The radio says how each sender fared, and this applies it."""

import math

import numpy as np

from simfl.learning.interface import Analog
from simfl.models.interface import Parameters


class AirSum:
    """The error of one over-the-air sum, gathered as its senders arrive.

    All senders divide their weighted changes by one factor, which gives the strongest a mean power of 1. The server
    multiplies what it hears by the same factor, and so the noise too.
    """

    def __init__(self, like: Parameters) -> None:
        self.distortion = np.zeros_like(like)
        """The sum as amplitudes and truncation left it, less the true sum."""

        self.levels = np.zeros(2)
        """The common factor, and the deviation of the noise on the symbols."""

    def add(self, weighted: Parameters, analog: Analog, rng: np.random.Generator) -> None:
        """Note how far one sender's weighted change is from what the server hears of it."""
        gains = analog.amplitude * (rng.random(len(weighted)) < analog.kept)
        self.distortion[: len(weighted)] += (gains - 1) * weighted
        self.levels = np.maximum(self.levels, [math.sqrt(np.mean(np.square(weighted, dtype=float))), analog.noise])

    def error(self, size: int, rng: np.random.Generator) -> tuple[Parameters, float]:
        """Give the error of the first `size` values of the sum, and its mean square in the units of the symbols."""
        factor, noise = self.levels.tolist()
        symbols = self.distortion[:size] / (factor or 1.0) + noise * rng.standard_normal(size)
        return (factor * symbols).astype(self.distortion.dtype), float(np.mean(symbols**2))
