"""Samples as a file holds them, before any selection or scaling."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Records(NamedTuple):
    """Features of shape (samples, features), with a number or text for each label and owning device."""

    features: NDArray[Any]
    labels: NDArray[Any]
    owners: NDArray[Any] | None = None


class Parts(NamedTuple):
    """What a source holds. `test` is None if it is not split."""

    train: Records
    test: Records | None
