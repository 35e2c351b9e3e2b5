"""From a data set's features, which lie in [0, 1], to what an encoder takes."""

import warnings

import numpy as np
from numpy.typing import NDArray

from simfl.errors import InputError, Notice
from simfl.scenario.sections.model import Model

FITTED_SAMPLES = 20_000


class Inputs:
    """A fixed map from features to an encoder's input. Any reduction in it is fitted on `training` alone."""

    def __init__(self, settings: Model, training: NDArray[np.float32]) -> None:
        self._settings, self._axes = settings, None
        count = training.shape[1]
        self.size = settings.components or min(count, settings.encoder_capacity or count)
        if self.size > min(training.shape) and settings.components:
            raise InputError(
                f"model.components = {self.size} is more than the data has: "
                f"{count} features and {len(training)} training samples"
            )
        if self.size == count and not settings.components:
            return
        if not settings.components:
            warnings.warn(
                f"The {settings.encoder} encoder holds {self.size} features on {settings.qubits} qubits, so the "
                f"data's {count} are reduced to their leading components. Set model.components to choose how many.",
                Notice,
                stacklevel=2,
            )
        fitted = training[:: -(-len(training) // FITTED_SAMPLES)].astype(float) - settings.input_offset
        self._axes = _leading_axes(fitted, self.size)
        components = fitted @ self._axes
        self._low, self._range = components.min(axis=0), np.maximum(np.ptp(components, axis=0), 1e-9)

    def __call__(self, features: NDArray[np.float32]) -> NDArray[np.float64]:
        settings = self._settings
        values = features.astype(float) - settings.input_offset
        if self._axes is not None:
            # Unlike a matrix product, this rounds a sample the same way in any company.
            values = np.einsum("sf,fc->sc", values, self._axes)
        if settings.encoder == "amplitude":
            return _unit_vectors(values)
        if self._axes is not None:
            values = (values - self._low) / self._range
        return values * settings.input_scale if settings.encoder == "angle" else values


def _leading_axes(samples: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """The right singular vectors. The mean is kept, because a state cannot tell x from −x."""
    axes = np.zeros((samples.shape[1], count))
    wide = len(samples) < samples.shape[1]
    found = np.linalg.svd(samples if wide else samples.T @ samples, full_matrices=False).Vh[:count].T
    axes[:, : found.shape[1]] = found * np.sign(found[np.abs(found).argmax(axis=0), range(found.shape[1])])
    return axes


def _unit_vectors(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Padded to a power of two. A sample of zeros has no direction, and becomes |0…0⟩."""
    vectors = np.zeros((len(values), 2 ** max(1, (values.shape[1] - 1).bit_length())))
    vectors[:, : values.shape[1]] = values
    vectors[~values.any(axis=1), 0] = 1
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
