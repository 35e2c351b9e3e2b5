"""Entanglement between the first half of the qubits (rounded down) and the rest."""

import math

import numpy as np

from simfl.models.quantum.arrays import Complexes, Reals


def entropy_bits(states: Complexes, qubits: int) -> Reals:
    """Give the von Neumann entropy −Tr ρ log₂ ρ of each pure state along the last axis."""
    split = states.reshape(*states.shape[:-1], 2 ** (qubits // 2), -1)
    chances = np.linalg.eigvalsh(split @ split.conj().swapaxes(-1, -2)).clip(1e-300, 1)
    return -np.sum(chances * np.log2(chances), axis=-1)


def random_state_entropy_bits(qubits: int) -> float:
    """Give Page's mean for a random state: Σ_{k=n+1..mn} 1/k − (m − 1)/2n nats, for halves of m ≤ n dimensions."""
    m, n = 2 ** (qubits // 2), 2 ** (qubits - qubits // 2)
    return float(np.sum(1 / np.arange(n + 1, m * n + 1)) - (m - 1) / (2 * n)) / math.log(2)
