"""Allocation policies: from a cohort to each device's share of the band."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simfl.cell.coding import BandProblem, Demand
from simfl.control.solvers import equalise_marginals, roulette_search
from simfl.control.views import Senders
from simfl.physics import Floats

AllocationPolicy = Callable[[Senders], Any]


def equal(senders: Senders) -> list[float]:
    return [1 / len(senders)] * len(senders)


def roulette(senders: Senders) -> Floats:
    """The edge paper's Algorithm 3."""
    return _among_feasible(senders, senders._demand(), lambda problem: roulette_search(problem, senders.rng))


class Optimal:
    """The exact minimum of the coding's cost."""

    def __init__(self) -> None:
        self._last_demand, self._last_shares = b"", np.empty(0)

    def __call__(self, senders: Senders) -> Floats:
        demand = senders._demand()
        # A fleet that all takes part, and whose fades are unknown, poses the same problem every round.
        if (key := b"".join(column.tobytes() for column in demand)) != self._last_demand:
            self._last_demand, self._last_shares = key, _among_feasible(senders, demand, equalise_marginals)
        return self._last_shares


def _among_feasible(senders: Senders, demand: Demand, solve: Callable[[BandProblem], Floats]) -> Floats:
    """Serve as many devices as can finish in time, the least demanding first. The others get nothing."""
    problem = senders._band_problem(demand)
    order = np.argsort(problem.floors, kind="stable")
    served = np.sort(order[np.cumsum(problem.floors[order]) < 1])
    evenly = np.array(equal(senders))
    if len(served) == 0:
        return evenly
    if len(served) < len(senders):
        problem = senders._band_problem(Demand(*(column[served] for column in demand)))
    shares = np.zeros(len(senders))
    with np.errstate(all="ignore"):
        shares[served] = solve(problem)
        # Σ 1/p² has no upper bound, so a hopeless link can take the band and silence all the others.
        if problem.delivery and problem.delivery(shares) < problem.delivery(evenly) / 2:
            return evenly
    return shares


def policies() -> dict[str, AllocationPolicy]:
    return {"optimal": Optimal(), "equal": equal, "roulette": roulette}
