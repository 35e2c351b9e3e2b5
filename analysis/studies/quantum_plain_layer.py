"""A textbook layer of 12 weights, as a rival for `esqfl-tuned`."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml


def layer(weights: Any, wires: Sequence[int]) -> None:
    """Three times over, apply an RY to each qubit and then a ring of CZ gates."""
    for repeat in range(3):
        for place, wire in enumerate(wires):
            qml.RY(weights[place, repeat], wire)
        for place, wire in enumerate(wires):
            qml.CZ([wires[place - 1], wire])
