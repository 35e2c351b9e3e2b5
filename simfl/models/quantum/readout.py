"""What is measured for each class. Every reading is a sum of products of Z, so one circuit gives them all."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.models.quantum.cost import check_memory
from simfl.scenario.sections.model import Model


class Readout(NamedTuple):
    """Class c reads `diagonal[c, i]` when the first `wires` qubits are found in the basis state i."""

    wires: int
    diagonal: NDArray[np.float64]

    def on_all(self, qubits: int) -> NDArray[np.float64]:
        """The same over the basis states of all qubits."""
        return np.repeat(self.diagonal, 2 ** (qubits - self.wires), axis=1)

    def as_z_products(self) -> tuple[list[list[int]], NDArray[np.float64], NDArray[np.float64]]:
        """The wires of each product of Z that is needed, each class's factors for them, and its constant."""
        factors, bits = self.diagonal, _bits(self.wires)
        for wire in range(self.wires):
            # One stage of the Walsh–Hadamard transform.
            halves = factors.reshape(len(factors), 2**wire, 2, -1)
            factors = (np.array([[0.5, 0.5], [0.5, -0.5]]) @ halves).reshape(factors.shape)
        needed = 1 + np.flatnonzero(factors[:, 1:].any(axis=0))
        products = [np.flatnonzero(bits[:, index]).tolist() for index in needed]
        return products, factors[:, needed], factors[:, :1]


def _bits(wires: int) -> NDArray[np.int64]:
    """The bit of each wire (rows) in each basis state (columns)."""
    return (np.arange(2**wires) >> np.arange(wires)[::-1, None]) & 1


def build_readout(settings: Model, classes: int) -> Readout:
    if settings.readout == "z":
        return Readout(classes, np.where(_bits(classes), -1.0, 1.0))
    check_memory(24 * classes * 2**settings.qubits, f"Reading {classes:,} classes from {settings.qubits} qubits")
    wires = (classes - 1).bit_length()
    return Readout(wires, 2 * np.eye(classes, 2**wires) - 1)
