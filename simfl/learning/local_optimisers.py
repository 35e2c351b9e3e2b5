"""How a device turns gradients into steps. The rules are those of `torch.optim`, and start afresh with each job."""

from collections.abc import Callable

import numpy as np

from simfl.models.interface import Parameters
from simfl.scenario.sections.learning import Training

Direction = Callable[[Parameters], Parameters]
"""An optimiser is given each gradient in turn, and gives the vector that the learning rate multiplies."""


class HeavyBall:
    """SGD with momentum β: m ← β·m + g."""

    def __init__(self, momentum: float) -> None:
        self._momentum = momentum
        self._velocity: Parameters | float = 0.0

    def __call__(self, gradient: Parameters) -> Parameters:
        if not self._momentum:
            return gradient
        velocity = self._velocity = self._momentum * self._velocity + gradient
        return velocity


class Adam:
    """Kingma and Ba, "Adam: A Method for Stochastic Optimization", with its correction of the moments' bias."""

    SECOND_MOMENTUM, EPSILON = 0.999, 1e-8

    def __init__(self, momentum: float) -> None:
        self._momentum, self._steps = momentum, 0
        self._first: Parameters | float = 0.0
        self._second: Parameters | float = 0.0

    def __call__(self, gradient: Parameters) -> Parameters:
        self._steps += 1
        first = self._first = self._momentum * self._first + (1 - self._momentum) * gradient
        second = self._second = self.SECOND_MOMENTUM * self._second + (1 - self.SECOND_MOMENTUM) * gradient**2
        spread = np.sqrt(second / (1 - self.SECOND_MOMENTUM**self._steps)) + self.EPSILON
        return first / (1 - self._momentum**self._steps) / spread


def new_direction(training: Training) -> Direction:
    """Give a fresh optimiser of the scenario's kind. SPSA and the natural gradient step as SGD does."""
    if training.optimizer == "adam":
        return Adam(0.9 if training.momentum is None else training.momentum)
    return HeavyBall(training.momentum or 0.0)


def spsa_gradient(
    loss: Callable[[Parameters], float], parameters: Parameters, perturbation: float, rng: np.random.Generator
) -> Parameters:
    """Estimate a gradient from two losses, at points that differ by ±`perturbation` in every parameter."""
    signs = (2 * rng.integers(2, size=len(parameters)) - 1).astype(parameters.dtype)
    rise = loss(parameters + perturbation * signs) - loss(parameters - perturbation * signs)
    return rise / (2 * perturbation) * signs


def natural_gradient(gradient: Parameters, metric: Parameters, damping: float) -> Parameters:
    """Solve (F + λ·I)·x = g, where F is the circuit's Fubini–Study metric."""
    return np.linalg.solve(metric + damping * np.eye(len(gradient)), gradient).astype(gradient.dtype, copy=False)


def is_plain_sgd(training: Training) -> bool:
    return training.optimizer == "sgd" and not (training.momentum or training.weight_decay or training.proximal_weight)
