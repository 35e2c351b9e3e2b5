"""Samples as states, each encoded when first needed and remembered while there is room."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

STORE_BYTES = 2**29


class EncodedSamples:
    """Most rows of a training set belong to no device, and at many qubits few states fit in memory."""

    def __init__(
        self,
        features: NDArray[np.float32],
        encode: Callable[[NDArray[np.float32]], NDArray[np.complex128]],
        amplitudes: int,
        least: int,
    ) -> None:
        self._features, self._encode = features, encode
        self.capacity = max(least, STORE_BYTES // (16 * amplitudes))
        self.states = np.empty((min(len(features), self.capacity), amplitudes), complex)
        self._slots, self._filled = np.full(len(features), -1), 0

    def slots(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where in `states` these rows lie until the next call. At most `capacity` of them may differ."""
        slots = self._slots[rows]
        if slots.min() >= 0:
            return slots
        missing = np.unique(rows[slots < 0])
        if self._filled + len(missing) > len(self.states):
            self._slots[:], self._filled, missing = -1, 0, np.unique(rows)
        end = self._filled + len(missing)
        self.states[self._filled : end] = self._encode(self._features[missing])
        self._slots[missing], self._filled = np.arange(self._filled, end), end
        return self._slots[rows]
