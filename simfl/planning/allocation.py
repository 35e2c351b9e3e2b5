"""Allocation policies: from a cohort to each device's share of the band."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from simfl.physics import Floats
from simfl.planning.solvers import equalise_marginals, roulette_search
from simfl.planning.views import Senders
from simfl.radio.coding import BandProblem, Demand
from simfl.radio.orthogonal import Ofdma

AllocationPolicy = Callable[[Senders], Any]


def equal(senders: Senders) -> list[float]:
    return [1 / len(senders)] * len(senders)


def roulette(senders: Senders) -> Floats:
    """The edge paper's Algorithm 3."""
    return _among_feasible(senders, _demand(senders), lambda problem: roulette_search(problem, senders.rng))


class Optimal:
    """The exact minimum of the coding's cost."""

    def __init__(self) -> None:
        self._last_demand, self._last_shares = b"", np.empty(0)

    def __call__(self, senders: Senders) -> Floats:
        demand = _demand(senders)
        # A fleet that all takes part, and whose fades are unknown, poses the same problem every round.
        if (key := b"".join(column.tobytes() for column in demand)) != self._last_demand:
            self._last_demand, self._last_shares = key, _among_feasible(senders, demand, equalise_marginals)
        return self._last_shares


def _demand(senders: Senders) -> Demand:
    return Demand(senders.bits, senders.gain, senders.power_w, senders.time_left_s)


def _among_feasible(senders: Senders, demand: Demand, solve: Callable[[BandProblem], Floats]) -> Floats:
    """Serve as many devices as can finish in time, the least demanding first. The others get nothing."""
    coding = cast(Ofdma, senders._network.medium).coding
    problem = coding.band_problem(demand)
    order = np.argsort(problem.floors, kind="stable")
    served = np.sort(order[np.cumsum(problem.floors[order]) < 1])
    evenly = np.array(equal(senders))
    if len(served) == 0:
        return evenly
    if len(served) < len(senders):
        problem = coding.band_problem(Demand(*(column[served] for column in demand)))
    shares = np.zeros(len(senders))
    with np.errstate(all="ignore"):
        shares[served] = solve(problem)
        # Σ 1/p² has no upper bound, so a hopeless link can take the band and silence all the others.
        if problem.delivery and problem.delivery(shares) < problem.delivery(evenly) / 2:
            return evenly
    return shares


def policies() -> dict[str, AllocationPolicy]:
    return {"optimal": Optimal(), "equal": equal, "roulette": roulette}
