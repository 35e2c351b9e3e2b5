"""A device's noise as PennyLane's channels."""

from typing import Any

import numpy as np
import pennylane as qml

from simfl.models.quantum.circuit import Circuit, Operations
from simfl.models.quantum.noise import Noise
from simfl.models.quantum.shift_rules import shiftable


def noisy_layer(
    circuit: Circuit, depth: int, weights: Any, features: Any, noise: Noise, undo: bool = False
) -> Operations:
    """Give a layer's gates, or those that undo it, with the noise of each gate and then that of the layer."""
    gates = circuit.layer(depth, weights, features)
    schedule = circuit.schedule[depth - 1] if circuit.schedule else np.zeros((len(gates), 3), np.int64)
    found: list[Any] = []
    for gate, native in list(zip(gates, schedule[:, 2].tolist(), strict=True))[:: -1 if undo else 1]:
        found += inverse(list(shiftable([gate]))) if undo else shiftable([gate])
        if circuit.schedule and (kept := noise.kept_by_gates(len(gate.wires), 1, native)) != 1:
            found.append(_depolarising(kept, gate.wires))
    energy, phase = noise.dampings(schedule, len(circuit.wires))
    for wire in circuit.wires:
        chances = {
            qml.DepolarizingChannel: noise.depolarising,
            qml.AmplitudeDamping: energy.item(wire),
            qml.PhaseDamping: phase.item(wire),
        }
        found += [channel(chance, wire) for channel, chance in chances.items() if chance]
    return found


def inverse(operations: Operations) -> Operations:
    """Give the gates that undo these."""
    return [qml.adjoint(operation, lazy=False) for operation in reversed(operations)]


def misreading(noise: Noise, wires: list[int]) -> Operations:
    """Give the channels that, just before the wires are measured, have the effect of readout error."""
    up, down = noise.misreads()
    kraus = [np.diag([1 - up, 1 - down]), np.array([[0, 0], [up, 0]]), np.array([[0, down], [0, 0]])]
    return [qml.QubitChannel(list(np.sqrt(kraus)), wire) for wire in wires if up or down]


def _depolarising(kept: float, wires: Any) -> Any:
    if len(wires) == 1:
        return qml.DepolarizingChannel(0.75 * (1 - kept), wires)
    paulis = [gate.compute_matrix() for gate in (qml.I, qml.X, qml.Y, qml.Z)]
    chances = np.full(16, (1 - kept) / 16) + kept * np.eye(16)[0]
    products = np.array([np.kron(first, second) for first in paulis for second in paulis])
    return qml.QubitChannel(list(np.sqrt(chances.clip(0))[:, None, None] * products), wires)
