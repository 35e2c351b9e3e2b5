"""Episodes on the twin, and the replay memory that keeps them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.agent.costs import cost_of_jobs_never_run, dispatch_cost, measures, prices
from simfl.agent.features import observe
from simfl.control.views import Cohort
from simfl.engine import Job, Simulation
from simfl.physics import Floats

Rows = NDArray[np.int64]


class Episode(NamedTuple):
    """One row per job, in order of dispatch."""

    features: Floats
    log_frequencies: Floats
    measures: Floats
    prices: tuple[float, float, float]
    penalties: Floats
    """On a device's last job, the cost of those that it did not live to run."""

    next_rows: Rows
    """The same device's next job, or −1."""

    sizes: Rows
    """Of each dispatch."""

    dispatch_costs: list[float]
    """With the penalties spread evenly over them."""


def play(simulation: Simulation, act: Callable[[Floats], Floats]) -> Episode | None:
    """Run an episode in which `act` maps features to log frequencies. None if no device ever took a job."""
    seen: list[Floats] = []
    chosen: list[Floats] = []
    dispatches: list[list[Job]] = []

    def policy(cohort: Cohort) -> Floats:
        dispatches.append(simulation.last_dispatched)
        seen.append(observe(cohort))
        chosen.append(act(seen[-1]))
        return np.exp(chosen[-1])

    simulation.run(policy)
    if not seen:
        return None
    dispatches = [*dispatches[1:], simulation.last_dispatched]
    jobs = [job for dispatch in dispatches for job in dispatch]
    penalties, next_rows = np.zeros(len(jobs)), np.full(len(jobs), -1)
    last_rows: dict[int, int] = {}
    for row, job in enumerate(jobs):
        if job.device in last_rows:
            next_rows[last_rows[job.device]] = row
        last_rows[job.device] = row
    if simulation.scenario.devices.battery_j is not None:
        rows = [row for row in last_rows.values() if jobs[row].outcome == "battery" or jobs[row].battery_j <= 0]
        # The sooner a battery ran out, the more of the missing jobs are its fault.
        blame = np.array([simulation.scenario.rounds - jobs[row].round + 1e-9 for row in rows])
        missing = cost_of_jobs_never_run(simulation, sum(job.draws for job in jobs))
        penalties[rows] = missing * blame / blame.sum()
    sizes = np.array([len(dispatch) for dispatch in dispatches])
    penalty_each = penalties.sum() / len(sizes)
    dispatch_costs = [dispatch_cost(simulation, dispatch) + penalty_each for dispatch in dispatches]
    measured = np.array([measures(job) for job in jobs])
    return Episode(
        np.concatenate(seen),
        np.concatenate(chosen),
        measured,
        prices(simulation),
        penalties,
        next_rows,
        sizes,
        dispatch_costs,
    )


class Replay:
    """Every job so far. It is sampled by whole cohorts, since the slowest device sets a cohort's time."""

    def __init__(self) -> None:
        self.columns: dict[str, np.ndarray] = {}
        self._cohorts: dict[str, np.ndarray] = {}
        self._rows = self._cohort_count = 0

    def add(self, episode: Episode, **columns: np.ndarray) -> None:
        next_rows = np.where(episode.next_rows < 0, -1, episode.next_rows + self._rows)
        starts = self._rows + np.cumsum(episode.sizes) - episode.sizes
        self._cohort_count = _append(self._cohorts, self._cohort_count, start=starts, size=episode.sizes)
        single = {name: column.astype(np.float32) for name, column in columns.items()}
        self._rows = _append(self.columns, self._rows, next_row=next_rows, **single)

    def sample(self, jobs: int, rng: np.random.Generator) -> tuple[Rows, Rows, Rows]:
        """About `jobs` rows, and the start and size of each cohort among them."""
        picked = rng.integers(self._cohort_count, size=-(-jobs * self._cohort_count // self._rows))
        sizes = self._cohorts["size"][picked]
        ends = sizes.cumsum()
        starts = ends - sizes
        return np.arange(ends[-1]) + (self._cohorts["start"][picked] - starts).repeat(sizes), starts, sizes


def _append(store: dict[str, np.ndarray], length: int, **columns: np.ndarray) -> int:
    for name, column in columns.items():
        held = store.get(name, column[:0])
        if length + len(column) > len(held):
            held = store[name] = np.concatenate([held, np.zeros_like(held), np.zeros_like(column)])
        held[length : length + len(column)] = column
    return length + len(column)
