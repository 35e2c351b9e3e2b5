"""A quantum convolutional network, whose layers halve the qubits by measuring them. qcnn.toml trains it.

It follows Cong, Choi and Lukin, "Quantum convolutional neural networks".
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import pennylane as qml


def layer(weights: Any, wires: Sequence[int], depth: int) -> None:
    """Convolve the qubits that are left, and then measure every second one to steer its neighbour."""
    left = wires[:: 2 ** (depth - 1)]
    for place, wire in enumerate(left):
        qml.RY(weights[place, 0], wire)
    for place, pair in enumerate(pairwise(left)):
        qml.IsingXY(weights[place, 1], pair)
    for place in range(0, len(left), 2):
        result = qml.measure(left[place + 1])
        qml.cond(result, qml.RY)(weights[place, 2], left[place])
        qml.cond(~result, qml.RY)(weights[place + 1, 2], left[place])
    qml.RY(weights[-1, 1], left[0])


# Each layer has half the weights of the one before.
layer.shape = lambda qubits, depth: (qubits // 2 ** (depth - 1), 3)  # type: ignore[attr-defined]


def last_qubit(wires: Sequence[int]) -> Any:
    """One observable is enough for two classes: the second reads its negative."""
    return qml.Z(wires[0])
