"""Quantum classifiers of any depth, written in PennyLane and run compiled or on its devices."""

from simfl.models.quantum.building import build_quantum_model

__all__ = ["build_quantum_model"]
