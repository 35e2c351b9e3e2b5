"""Data sets: where they come from, how they are prepared, and how they are dealt to devices."""

from simfl.data.loading import load_federated_data

__all__ = ["load_federated_data"]
