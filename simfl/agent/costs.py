"""What an episode's jobs cost."""

import numpy as np

from simfl.engine import Job, Simulation
from simfl.trace.columns import RECEIVED


def prices(simulation: Simulation) -> tuple[float, float, float]:
    """The cost of a unit of each of `measures`."""
    weight = simulation.scenario.cpu.time_weight
    return 1 - weight, simulation.cell.fleet.drop_cost, weight


def dispatch_cost(simulation: Simulation, jobs: list[Job]) -> float:
    energies_j, losses, times_s = zip(*map(measures, jobs), strict=True)
    time_s = (max if simulation.scenario.cpu.objective == "cohort" else sum)(times_s)
    return float(np.dot(prices(simulation), (sum(energies_j), sum(losses), time_s)))


def cost_of_jobs_never_run(simulation: Simulation, draws: int) -> float:
    """`draws` counts the jobs that an ended episode did dispatch."""
    scenario = simulation.scenario
    return simulation.cell.fleet.drop_cost * max(scenario.rounds * scenario.server.cohort - draws, 0)


def measures(job: Job) -> tuple[float, float, float]:
    """An ended job's compute energy, updates lost and compute time."""
    return job.compute_energy_j, 0 if job.outcome in RECEIVED else job.draws, job.compute_s
