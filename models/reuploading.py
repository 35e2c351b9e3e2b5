"""Data re-uploading on one qubit, with a loss of its own. reuploading.toml trains it.

It follows Pérez-Salinas et al., "Data re-uploading for a universal quantum classifier".
"""

from collections.abc import Sequence
from typing import Any

import pennylane as qml

FEATURES = 6


def layer(weights: Any, wires: Sequence[int], features: Any) -> None:
    """Turn the qubit by weight × feature + bias, three features at a time."""
    angles = weights[0] * features + weights[1]
    for start in range(0, FEATURES, 3):
        qml.Rot(*angles[start : start + 3], wires[0])


layer.shape = (2, FEATURES)  # type: ignore[attr-defined]


def infidelity(logits: Any, labels: Any) -> Any:
    """Give each sample's squared distance from its label's state. At a scale of 1, a logit is 2 × fidelity − 1."""
    fidelities = (logits[range(len(labels)), labels] + 1) / 2
    return (1 - fidelities) ** 2
