"""From a data set's features to what an encoder takes."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Dataset, Samples
from simfl.data.features import prepare_features
from simfl.errors import Notice
from simfl.scenario.sections.model import Model


class Encoder(NamedTuple):
    """What is known of an encoder without PennyLane. The defaults are those of a user's own."""

    capacity: int | None = None
    """The most features that it holds."""

    inputs: Callable[[NDArray[np.float64]], NDArray[np.float64]] = np.asarray
    compiles: bool = False
    """Whether its gates turn by angles that are linear in its inputs."""

    gives_amplitudes: bool = False
    """Whether its inputs are the state of the first qubits."""


def choose_encoder(settings: Model) -> Encoder:
    """The place that tells encoders apart."""
    if settings.encoder == "angle":
        return Encoder(4 * settings.qubits, lambda values: values * settings.input_scale, compiles=True)
    if settings.encoder == "amplitude":
        return Encoder(
            2**settings.qubits, lambda values: _unit_vectors(values - settings.input_offset), gives_amplitudes=True
        )
    return Encoder()


def notice_lost_level(source: str, settings: Model) -> None:
    """An image is known by its pattern, but the classes in a user's file may differ in level alone."""
    if choose_encoder(settings).gives_amplitudes and Path(source).is_file():
        warnings.warn(
            f"the {settings.encoder} encoder loses each sample's length and sign, so it cannot tell apart classes "
            'that differ only in overall level. If accuracy stays low, set model.encoder = "angle" and '
            "model.input_scale = 3.14",
            Notice,
            stacklevel=2,
        )


def fit_to_encoder(dataset: Dataset, settings: Model) -> Dataset:
    """The data set, reduced as `data.components` would if it has more features than the encoder holds."""
    train, held_out, capacity = dataset.train, dataset.held_out, choose_encoder(settings).capacity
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
    return choose_encoder(settings).inputs(features.astype(float))


def _unit_vectors(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Padded to a power of two. A sample of zeros has no direction, and becomes |0…0⟩."""
    vectors = np.zeros((len(values), 2 ** max(1, (values.shape[1] - 1).bit_length())))
    vectors[:, : values.shape[1]] = values
    vectors[~values.any(axis=1), 0] = 1
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
