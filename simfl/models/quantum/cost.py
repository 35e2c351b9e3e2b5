"""What a circuit costs in arithmetic and on hardware, whichever backend runs it, and in memory."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import psutil

from simfl.errors import InputError
from simfl.models.quantum.objective import Objective


class LayerCost(NamedTuple):
    """One layer of a circuit."""

    parameters: int
    gates: int
    pairs: int
    """Pairs of amplitudes that its gates turn."""

    shifts: int
    """Shifted circuits for the gradient of one expectation."""


def operations_per_sample(layers: Sequence[LayerCost], objective: Objective, qubits: int, classes: int) -> float:
    """A 2×2 complex matrix takes 28 real operations a pair, and training makes three passes of that size."""
    readout = 2**qubits * (3 + 2 * classes) * len(objective.depths)
    return 3.0 * 28 * sum(layer.pairs for layer in layers) + 2.0 * readout


def circuits_per_sample(layers: Sequence[LayerCost], objective: Objective) -> int:
    """Each expectation takes one circuit and its shifts. A fidelity runs l layers and then undoes all L."""
    shifts = list(accumulate(layer.shifts for layer in layers))
    readings = sum(shifts[depth - 1] + 1 for depth in objective.depths)
    return readings + objective.needs_fidelity * sum(shallow + shifts[-1] + 1 for shallow in shifts[:-1])


def check_memory(needed: float, what: str) -> None:
    """Refuse work that needs more bytes than this machine has."""
    total = psutil.virtual_memory().total
    if needed > total:
        raise InputError(
            f"{what} would take about {needed / 2**30:,.0f} GiB of memory, and this machine has "
            f"{total / 2**30:,.0f} GiB. Lower model.qubits, model.layers or training.batch_size."
        )
