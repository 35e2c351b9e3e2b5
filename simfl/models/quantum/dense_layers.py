"""The classical parts of a model: dense layers before a circuit, and the head that turns its readings into logits.

Values have their samples along the last axis, and any axes in front are the depths that share the head.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from simfl import limits
from simfl.errors import InputError
from simfl.models.quantum.arrays import Reals
from simfl.scenario.sections.model import Model

Back = Callable[[Reals], tuple[Reals, Reals]]
"""It takes slopes by the outputs, and gives those by the parameters and by the inputs."""


class DenseLayers:
    """Fully connected layers with tanh after each, or after each but the last if they end in logits.

    Each layer's parameters are a matrix with a row for each output, whose last column holds the biases.
    """

    def __init__(self, key: str, widths: Sequence[int], gives_logits: bool) -> None:
        self._shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise(widths)]
        self._squashed = len(self._shapes) - gives_logits
        self.size = sum(rows * columns for rows, columns in self._shapes)
        if self.size > limits.PARAMETERS:
            raise InputError(f"{key} gives {self.size:,} parameters; the limit is {limits.PARAMETERS:,}")
        # A multiply and an add per weight: forwards, for its gradient and, unless it meets the data, backwards.
        weights = [rows * (columns - 1) for rows, columns in self._shapes]
        self.operations = 6.0 * sum(weights) - (2.0 * weights[0] if weights and not gives_logits else 0.0)

    def initial_parameters(self, rng: np.random.Generator) -> Reals:
        """Draw weights uniformly within ±√(1/inputs), as torch does, and leave the biases at zero."""
        parameters = np.zeros(self.size)
        for matrix in self._matrices(parameters):
            matrix[:, :-1] = rng.uniform(-1, 1, matrix[:, :-1].shape) / np.sqrt(matrix.shape[1] - 1)
        return parameters

    def apply(self, parameters: Reals, inputs: Any) -> tuple[Any, Back]:
        """Give the outputs, and the way back."""
        matrices, values = self._matrices(parameters), [inputs]
        for number, matrix in enumerate(matrices):
            outputs = matrix[:, :-1] @ values[-1] + matrix[:, -1:]
            values.append(np.tanh(outputs) if number < self._squashed else outputs)

        def back(slopes: Reals) -> tuple[Reals, Reals]:
            gradient = np.empty(self.size)
            for number, into in reversed(list(enumerate(self._matrices(gradient)))):
                if number < self._squashed:
                    slopes = slopes * (1 - values[number + 1] ** 2)
                into[:, :-1] = (slopes @ values[number].swapaxes(-1, -2)).reshape(-1, *into[:, :-1].shape).sum(axis=0)
                into[:, -1] = slopes.sum(axis=-1).reshape(-1, len(into)).sum(axis=0)
                slopes = matrices[number][:, :-1].T @ slopes
            return gradient, slopes

        return values[-1], back

    def _matrices(self, parameters: Reals) -> list[Reals]:
        matrices, start = [], 0
        for rows, columns in self._shapes:
            matrices.append(parameters[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return matrices


class ScaleAndBias:
    """The logits scale × reading + bias. Its parameters are the classes' scales and then their biases, if trained."""

    def __init__(self, settings: Model, classes: int) -> None:
        self._scale, self._scales = settings.logit_scale, classes * settings.train_scale
        self.size = self._scales + classes * settings.train_bias
        self.operations = 3.0 * self.size

    def initial_parameters(self, rng: np.random.Generator) -> Reals:
        return np.where(np.arange(self.size) < self._scales, self._scale, 0.0)

    def apply(self, parameters: Reals, readings: Any) -> tuple[Any, Back]:
        scale, has_bias = parameters[: self._scales, None] if self._scales else self._scale, self.size > self._scales

        def back(slopes: Reals) -> tuple[Reals, Reals]:
            gradient = np.empty(self.size)
            if self._scales:
                gradient[: self._scales] = np.einsum("dcs,dcs->c", slopes, readings)
            if has_bias:
                gradient[self._scales :] = slopes.sum(axis=(0, 2))
            return gradient, scale * slopes

        logits = scale * readings
        return (logits + parameters[self._scales :, None] if has_bias else logits), back


def build_head(settings: Model, readings: int, classes: int) -> DenseLayers | ScaleAndBias:
    """Make the part that turns a circuit's readings into logits."""
    if settings.after is None:
        return ScaleAndBias(settings, classes)
    return DenseLayers("model.after", [readings, *settings.after, classes], gives_logits=True)
