"""Samples as a backend needs them, each encoded when first needed and remembered while there is room."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.models.quantum.arrays import Complexes, Indices, Reals

STORE_BYTES = 2**29


class Encoded(NamedTuple):
    """Some samples, which are the rows `slots` of both arrays. An array that is not needed has no columns."""

    states: Complexes
    """The state before the first gate that the backend runs."""

    inputs: Reals
    """The numbers that enter its gates."""

    slots: Indices


class EncodedSamples:
    """A store that encodes each row of `features` when it is first taken, and has room for at least `least` rows.

    Encoding them all at the start would not do: most rows belong to no device, and at many qubits few states fit.
    """

    def __init__(
        self, features: NDArray[Any], encode: Callable[[NDArray[Any]], Encoded], qubits: int, least: int
    ) -> None:
        self._features, self._encode = features, encode
        self.capacity = max(least, STORE_BYTES // (16 * 2**qubits + 8 * features.shape[1]))
        self._stores: list[NDArray[Any]] = []
        self._slots, self._filled = np.full(len(features), -1), 0

    def take(self, rows: Indices) -> Encoded:
        """Give these rows, valid until the next call. At most `capacity` of them may differ."""
        slots = self._slots[rows]
        if slots.min() < 0:
            self._fill(rows, np.unique(rows[slots < 0]))
            slots = self._slots[rows]
        return Encoded(self._stores[0], self._stores[1], slots)

    def _fill(self, rows: Indices, missing: Indices) -> None:
        room = min(len(self._features), self.capacity)
        if self._filled + len(missing) > room:
            self._slots[:], self._filled, missing = -1, 0, np.unique(rows)
        new, end = self._encode(self._features[missing])[:2], self._filled + len(missing)
        self._stores = self._stores or [np.empty((room, array.shape[1]), array.dtype) for array in new]
        for store, array in zip(self._stores, new, strict=True):
            store[self._filled : end] = array
        self._slots[missing], self._filled = np.arange(self._filled, end), end
