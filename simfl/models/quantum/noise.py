"""The noise of one device, as chances of error at each place in a circuit. Both backends take it from here."""

from typing import NamedTuple

import numpy as np

from simfl.models.quantum.arrays import Indices, Reals
from simfl.models.quantum.calibration import Calibration

Schedule = list[Indices]
"""For each layer, a row for each gate: its first wire, its last wire, and how many of a chip's own gates it takes."""


class Noise(NamedTuple):
    """One device's values of the keys of noise, and its calibrated chip, whose noise comes on top of theirs."""

    depolarising: float = 0.0
    gate_depolarising: float = 0.0
    two_qubit_depolarising: float = 0.0
    amplitude_damping: float = 0.0
    phase_damping: float = 0.0
    readout_error: float = 0.0
    chip: Calibration | None = None

    @property
    def mixes(self) -> bool:
        """Whether it takes a density matrix, which readout error alone does not."""
        return self._replace(readout_error=0.0) != NOISELESS

    def misreads(self) -> tuple[float, float]:
        """Give the chances of reading 1 for 0, and 0 for 1."""
        up, down = self.chip.misreads if self.chip else (0.0, 0.0)
        flip = self.readout_error
        return up + flip - 2 * up * flip, down + flip - 2 * down * flip

    def kept_by_gates(self, wires: int, written: int, native: int) -> float:
        """Give the share of the state that survives the depolarising of gates on the same one or two wires.

        The keys' noise follows each of the `written` gates, and the chip's each of the `native` ones that they take.
        """
        size = 2**wires
        chance = self.two_qubit_depolarising if wires == 2 else self.gate_depolarising
        error = self.chip.gate_errors[wires - 1] if self.chip else 0.0
        return (1 - chance * size**2 / (size**2 - 1)) ** written * (1 - error * size / (size - 1)) ** native

    def dampings(self, gates: Indices, qubits: int) -> tuple[Reals, Reals]:
        """Give the amplitude damping and the phase damping of each qubit after a layer of a `Schedule`.

        A chip's gate errors include the damping during its gates, so only the time spent idle adds to it.
        """
        energy, phase = np.full(qubits, 1 - self.amplitude_damping), np.full(qubits, 1 - self.phase_damping)
        if chip := self.chip:
            idle_s = layer_times_s(gates, qubits, chip)[1]
            energy *= np.exp(-idle_s / chip.t1_s)
            phase *= np.exp(-idle_s * max(0.0, 2 / chip.t2_s - 1 / chip.t1_s))
        return 1 - energy, 1 - phase


NOISELESS = Noise()


def layer_times_s(gates: Indices, qubits: int, chip: Calibration) -> tuple[float, Reals]:
    """Give the time that a layer takes if each gate starts as soon as its qubits are free, and each one's idle part."""
    free_at, busy = np.zeros(qubits), np.zeros(qubits)
    for first, last, native in gates.tolist():
        wires, seconds = [first, last], native * chip.gate_times_s[first != last]
        free_at[wires] = free_at[wires].max() + seconds
        busy[wires] += seconds
    return free_at.max(), free_at.max() - busy
