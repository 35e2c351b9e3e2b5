"""From a data set's features to what an encoder takes."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Dataset, Samples
from simfl.data.features import prepare_features
from simfl.errors import Notice
from simfl.scenario.sections.model import Model


def fit_to_encoder(dataset: Dataset, settings: Model) -> Dataset:
    """The data set, reduced as `data.components` would if it has more features than the encoder holds."""
    train, held_out, capacity = dataset.train, dataset.held_out, settings.encoder_capacity
    if capacity is None or train.features.shape[1] <= capacity:
        return dataset
    warnings.warn(
        f"the {settings.encoder} encoder holds {capacity} features on {settings.qubits} qubits, so the "
        f"data's {train.features.shape[1]} are reduced as if by data.components = {capacity}",
        Notice,
        stacklevel=2,
    )
    reduced = prepare_features((train.features, held_out.features), "minmax", capacity)
    return replace(dataset, train=Samples(reduced[0], train.labels), held_out=Samples(reduced[1], held_out.labels))


def encoder_inputs(features: NDArray[np.float32], settings: Model) -> NDArray[np.float64]:
    """Angles, unit vectors or, for a user's encoder, the features as they are."""
    values = features.astype(float)
    if settings.encoder == "amplitude":
        return _unit_vectors(values - settings.input_offset)
    return values * settings.input_scale if settings.encoder == "angle" else values


def _unit_vectors(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Padded to a power of two. A sample of zeros has no direction, and becomes |0…0⟩."""
    vectors = np.zeros((len(values), 2 ** max(1, (values.shape[1] - 1).bit_length())))
    vectors[:, : values.shape[1]] = values
    vectors[~values.any(axis=1), 0] = 1
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
