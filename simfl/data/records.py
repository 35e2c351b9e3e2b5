"""Samples as a source holds them, before any selection or scaling."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Records(NamedTuple):
    """Features with one sample along the first axis, and a number or text for each label and owning device.

    A feature that is missing is NaN.
    """

    features: NDArray[Any]
    labels: NDArray[Any]
    owners: NDArray[Any] | None = None


class Column(NamedTuple):
    """A table's column of features. If it holds text, a sample's feature is the place of that text in `levels`."""

    name: str
    levels: tuple[str, ...] = ()


class Parts(NamedTuple):
    """All that a source holds. `test` is None if it is not split, and only a table has `columns`."""

    train: Records
    test: Records | None
    validation: Records | None = None
    columns: tuple[Column, ...] = ()
