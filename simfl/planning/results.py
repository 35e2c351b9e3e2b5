"""What a planner hears of the jobs that have ended."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simfl.logbook import Entry, entries


def _per_job(name: str, meaning: str) -> Any:
    return property(lambda results: np.array([getattr(job, name) for job in results._jobs]), doc=meaning)


def _if_arrived(name: str, meaning: str) -> Any:
    def read(results: "Results") -> np.ndarray:
        return np.array([getattr(job, name) if job.layers_decoded else math.nan for job in results._jobs])

    return property(read, doc=meaning)


class Results:
    """The jobs that have ended since the planner last heard. Arrays have one entry per job, in order of ending."""

    def __init__(self, jobs: Sequence[Any], time_s: float, logs: list[Entry]) -> None:
        self._jobs, self._logs, self.time_s = jobs, logs, time_s

    def __len__(self) -> int:
        return len(self._jobs)

    devices = _per_job("device", "The device.")
    round = _per_job("round", "The round in which it was dispatched.")
    outcome = _per_job("outcome", 'How it ended, such as "delivered" or "late".')
    latency_s = _per_job("latency_s", "The time from its dispatch to its end.")
    compute_s = _per_job("compute_s", "The time that it computed for.")
    energy_j = _per_job("energy_j", "All the energy that it took.")
    compute_energy_j = _per_job("compute_energy_j", "The energy that its CPU took.")
    battery_j = _per_job("battery_j", "The energy that its device had left.")
    bits = _per_job("bits", "The bits that it put on the air.")
    layers_decoded = _per_job("layers_decoded", "The layers that the server got.")
    staleness = _per_job("staleness", "The merges between its download and its end.")
    local_loss = _if_arrived("local_loss", "Its training loss; NaN if nothing of it arrived.")
    local_accuracy = _if_arrived("local_accuracy", "Its training accuracy; NaN if nothing of it arrived.")

    def log(self, **values: ArrayLike) -> None:
        """Record values in `trace.logs`: each a number, or one for each job."""
        self._logs += entries(values, [job.device for job in self._jobs])
