"""A discrete-event simulator of federated learning over a wireless edge network."""

__version__ = "0.1.0"
