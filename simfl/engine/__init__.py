"""The SimPy loop. Only jobs in flight have a process."""

from simfl.engine.job import Job
from simfl.engine.simulation import Simulation

__all__ = ["Job", "Simulation"]
