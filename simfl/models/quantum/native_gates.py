"""A circuit as gates on one and two qubits, and how many of a chip's own gates each takes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pennylane as qml

from simfl.models.quantum.arrays import Complexes, Indices

_NO_GATES = ("Barrier", "GlobalPhase", "Identity", "Snapshot", "WireCut")


def elementary(operations: Iterable[Any]) -> Iterator[Any]:
    """Decompose templates, products and gates on more than two qubits, and drop what a chip would not run."""
    for operation in operations:
        if len(operation.wires) > 2 or _is_composite(operation):
            if operation.name not in _NO_GATES:
                yield from elementary(operation.decomposition())
        elif operation.name not in _NO_GATES:
            yield operation


def _is_composite(operation: Any) -> bool:
    if isinstance(operation, qml.ops.Adjoint | qml.ops.Controlled):
        return _is_composite(operation.base)
    return isinstance(operation, qml.ops.Prod) or type(operation).__module__.startswith("pennylane.templates")


def schedule_of(gates: list[Any]) -> Indices:
    """Give a layer's rows of a `Schedule`, from its elementary gates at angles that are nothing special.

    Gates that follow each other on the same wires are merged, as a transpiler would, and the first bears the cost.
    """
    runs: dict[int, list[Any]] = {}
    latest: dict[int, int] = {}
    for place, gate in enumerate(gates):
        first = max(latest.get(wire, -1) for wire in gate.wires)
        if first < 0 or set(gates[first].wires) != set(gate.wires):
            first = place
        runs.setdefault(first, []).append(gate)
        latest |= dict.fromkeys(gate.wires, first)
    rows = np.array([(gate.wires[0], gate.wires[-1], 0) for gate in gates], np.int64).reshape(-1, 3)
    for first, run in runs.items():
        rows[first, 2] = _native_count(qml.matrix(qml.tape.QuantumScript(run), wire_order=run[0].wires))
    return rows


def _native_count(matrix: Complexes) -> int:
    """Count √X pulses for one qubit, where turns about Z are free, and for two the fewest CNOTs.

    The test for two is from Shende, Bullock and Markov, "Recognizing small-circuit structure in two-qubit operators".
    """
    if len(matrix) == 2:
        turned = abs(matrix[0, 1]) ** 2
        return 0 if turned < 1e-18 else 1 if np.isclose(turned, [0.5, 1], rtol=0, atol=1e-12).any() else 2
    special, flip = matrix / np.linalg.det(matrix.astype(complex)) ** 0.25, np.fliplr(np.diag([-1, 1, 1, -1]))
    invariant = special @ flip @ special.T @ flip
    trace = np.trace(invariant)
    if np.allclose(invariant, trace.real / 4 * np.eye(4), rtol=0, atol=1e-9):
        return 0
    if abs(trace) < 1e-9 and np.allclose(invariant @ invariant, -np.eye(4), rtol=0, atol=1e-9):
        return 1
    return 2 if abs(trace.imag) < 1e-9 else 3
