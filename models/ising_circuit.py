"""A layer and an encoder to copy. ising_circuit.toml trains them over the default cell."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pennylane as qml


def ising_layer(weights: Any, wires: Sequence[int]) -> None:
    """A turn of each qubit, Ising couplings along the chain, and a ring of controlled turns."""
    for wire in wires:
        qml.RY(weights[wire, 0], wire)
    for left, right in pairwise(wires):
        qml.IsingXY(weights[left, 1], [left, right])
    # Weights may be scaled, summed and used twice.
    qml.IsingZZ(weights[-1, 1] / 2, [wires[-1], wires[0]])
    qml.IsingZZ(weights[-1, 1] / 2, [wires[0], wires[1]])
    for wire in wires:
        qml.CRY(weights[wire, 2], [wire, wires[wire - 1]])


# The shape of one layer's weights. (qubits, 3) is also what a layer gets if it does not say.
ising_layer.shape = lambda qubits: (qubits, 3)  # type: ignore[attr-defined]


def root_encoder(features: Any, wires: Sequence[int]) -> None:
    """Amplitudes from the square roots of the pixels, which brings out faint strokes."""
    qml.AmplitudeEmbedding(np.sqrt(features) - 0.25, wires, pad_with=0, normalize=True)


# It treats each row of a batch on its own, so it may be given many samples at once, which is much faster.
root_encoder.batched = True  # type: ignore[attr-defined]
