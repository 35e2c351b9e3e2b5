"""A gate table with the memory that the kernels need to run it."""

import numpy as np
from numpy.typing import NDArray

from simfl.models.quantum import kernels
from simfl.models.quantum.backend import Measured
from simfl.models.quantum.gate_table import GateTable
from simfl.models.quantum.lanes import LANES


class Simulator:
    """`readout` has a row for each class, with what the class reads in each basis state."""

    def __init__(
        self, table: GateTable, qubits: int, parameters: int, readout: NDArray[np.float64] | None = None
    ) -> None:
        self.table, self.amplitudes = table, 2**qubits
        self.readout = np.zeros((0, self.amplitudes)) if readout is None else readout
        self.work = kernels.workspace(table, self.amplitudes, len(self.readout), parameters)

    def prepare(self, inputs: NDArray[np.float64]) -> NDArray[np.complex128]:
        """The state that a one-layer table makes of |0…0⟩ for each row of parameters."""
        states = np.empty((len(inputs), self.amplitudes), complex)
        kernels.prepare(self.table, self.work, np.ascontiguousarray(inputs), states)
        return states

    def measure(
        self, parameters: NDArray[np.float64], encoded: NDArray[np.complex128], slots: NDArray[np.int64], kept: int
    ) -> Measured:
        """Run `encoded[slots]` to every depth, and keep the states of the first `kept` of them."""
        layers, classes, blocks = len(self.work.readings), len(self.readout), -(-len(slots) // LANES)
        readings, fidelities = np.empty((layers, classes, blocks, LANES)), np.empty((layers, blocks, LANES))
        states = np.empty((min(kept, len(slots)), layers, self.amplitudes), complex)
        kernels.measure(self.table, self.readout, self.work, parameters, encoded, slots, readings, fidelities, states)
        return Measured(
            readings.reshape(layers, classes, blocks * LANES)[..., : len(slots)],
            fidelities.reshape(layers, -1)[:, : len(slots)],
            states,
        )
