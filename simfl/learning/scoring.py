"""Accuracy by class and by device, from the class that the model gave to each held-out sample."""

import math

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import FederatedData
from simfl.models.interface import Score

RANKED_DEVICES = 10_000
"""In a larger fleet, the worst tenth is estimated from this many devices, drawn once."""

Accuracies = NDArray[np.float64]


def class_counts(data: FederatedData) -> NDArray[np.int64]:
    """Count each device's training samples of each class, in a row for each device."""
    classes, sizes = len(data.dataset.class_names), np.diff(data.offsets)
    cells = np.repeat(np.arange(len(sizes)), sizes) * classes + data.dataset.train.labels[data.rows]
    return np.bincount(cells, minlength=len(sizes) * classes).reshape(-1, classes)


class Scorer:
    """A device is scored on its own held-out samples or, if it has none, by the classes that it holds."""

    def __init__(self, data: FederatedData, counts: NDArray[np.int64], rng: np.random.Generator) -> None:
        self._labels, self._owners, self._counts = data.dataset.held_out.labels, data.held_out_owners, counts
        self._columns = [f"accuracy_class_{name}" for name in data.dataset.class_names]
        many = len(counts) > RANKED_DEVICES
        self._ranked = rng.choice(len(counts), RANKED_DEVICES, replace=False) if many else np.arange(len(counts))
        self._ranked_mixes = _mixes(counts[self._ranked])

    def columns(self, score: Score) -> dict[str, float]:
        """Give one depth's columns of `evaluations`."""
        columns = score._asdict()
        if (predictions := columns.pop("predictions")) is None:
            by_class, balanced, worst = [math.nan] * len(self._columns), math.nan, math.nan
        else:
            accuracies = _by_group(self._labels, len(self._columns), predictions, self._labels)
            by_class, balanced = accuracies.tolist(), _mean_of_lowest(accuracies, 1)
            worst = _mean_of_lowest(self._by_device(predictions, accuracies, self._ranked, self._ranked_mixes), 10)
        columns |= {"balanced_accuracy": balanced, "worst_tenth_accuracy": worst}
        return columns | dict(zip(self._columns, by_class, strict=True))

    def of_devices(self, predictions: NDArray[np.int64]) -> Accuracies:
        """Give every device's accuracy."""
        by_class = _by_group(self._labels, len(self._columns), predictions, self._labels)
        return self._by_device(predictions, by_class, np.arange(len(self._counts)), _mixes(self._counts))

    def _by_device(
        self, predictions: NDArray[np.int64], by_class: Accuracies, devices: NDArray[np.int64], mixes: np.ndarray
    ) -> Accuracies:
        scored = by_class == by_class
        by_mix = mixes @ by_class if scored.all() else _ratio(mixes @ np.where(scored, by_class, 0), mixes @ scored)
        if self._owners is None:
            return by_mix
        owned = self._owners >= 0
        own = _by_group(self._owners[owned], len(self._counts), predictions[owned], self._labels[owned])[devices]
        return np.where(np.isnan(own), by_mix, own)


def _by_group(groups: np.ndarray, count: int, predictions: np.ndarray, labels: np.ndarray) -> Accuracies:
    """Give the accuracy in each of `count` groups of samples, or NaN where none was scored."""
    # A sample counts as 0 if it was not scored, 1 if it was wrong and 2 if it was right.
    outcomes = 3 * groups + (predictions >= 0) + (predictions == labels)
    tallies = np.bincount(outcomes, minlength=3 * count).reshape(count, 3)
    return _ratio(tallies[:, 2], tallies[:, 1] + tallies[:, 2])


def _mixes(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    return counts / counts.sum(axis=1, keepdims=True)


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> Accuracies:
    return parts / np.where(wholes, wholes, np.nan)


def _mean_of_lowest(accuracies: Accuracies, part: int) -> float:
    """Average the lowest 1/`part` of the accuracies that are known."""
    known = accuracies[accuracies == accuracies]
    known.sort()
    count = math.ceil(len(known) / part)
    return math.fsum(known[:count].tolist()) / count if count else math.nan
