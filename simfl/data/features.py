"""Scaling and reduction of features, fitted on the training samples alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.errors import InputError

Pair = tuple[NDArray[Any], NDArray[Any]]
"""The features of the training samples and of the held-out ones."""


def prepare_features(features: Pair, scaling: str, components: int | None) -> Pair:
    """Scale, and if asked reduce and scale again. The result is float32, a sample to a row."""
    features = _scale(features, scaling)
    if components is not None:
        features = _scale(_principal_components(features, components), scaling)
    train, held_out = (np.ascontiguousarray(part, dtype=np.float32) for part in features)
    return train, held_out


def _scale(features: Pair, scaling: str) -> Pair:
    train, held_out = features
    if scaling == "none":
        return features
    if scaling == "auto" and train.dtype == np.uint8:
        return np.divide(train, 255, dtype=np.float32), np.divide(held_out, 255, dtype=np.float32)
    low, high = train.min(axis=0).astype(float), train.max(axis=0).astype(float)
    standard = scaling == "standard"
    origin, unit = (train.mean(0, dtype=float), train.std(0, dtype=float)) if standard else (low, high - low)
    # A feature that is constant in training teaches nothing, so it is 0 everywhere.
    unit = np.where(high > low, unit, np.inf)
    train, held_out = ((part - origin) / unit for part in features)
    return train, held_out if standard else held_out.clip(0, 1)


def _principal_components(features: Pair, count: int) -> Pair:
    train, held_out = features
    if train.shape[1] > limits.REDUCED_FEATURES:
        raise InputError(
            f"data.components reduces at most {limits.REDUCED_FEATURES:,} features, not {train.shape[1]:,}"
        )
    mean = train.mean(axis=0, dtype=float)
    centred = train - mean
    variances, axes = np.linalg.eigh(centred.T @ centred)
    # Scaling would blow a direction without variance up into a feature made of rounding errors.
    if count > (rank := np.count_nonzero(variances > 1e-12 * variances[-1])):
        raise InputError(f"data.components = {count}, but the features vary in only {rank} directions")
    axes = axes[:, : -count - 1 : -1]
    # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    return centred @ axes, (held_out - mean) @ axes
