"""Allocation policies: from a cohort to each device's share of the band."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from simfl.physics import Floats
from simfl.planning.marginals import equalise_marginals
from simfl.planning.roulette import roulette_search
from simfl.planning.views import Senders
from simfl.radio.adaptive import Adaptive
from simfl.radio.coding import Coding
from simfl.radio.fixed_rate import FixedRate
from simfl.radio.orthogonal import Ofdma
from simfl.randomness import generator

if TYPE_CHECKING:
    from simfl.physics.rate import RateProblem

AllocationPolicy = Callable[[Senders], Any]


def equal(senders: Senders) -> list[float]:
    """Give every sender the same share."""
    return [1 / len(senders)] * len(senders)


def roulette(senders: Senders) -> Floats:
    """Search by the edge paper's Algorithm 3, for the most layers at a fixed rate and else for the least cost."""
    rng, coding = senders.rng, _coding(senders)
    if isinstance(coding, FixedRate):
        from simfl.planning.layer_table import layers_of_senders  # It needs numba, as adaptive coding may not.

        layers = layers_of_senders(coding.problem(senders._devices, senders.bits, senders.gain, senders.power_w))
        return roulette_search(lambda shares, some: -layers(shares, some), np.zeros(len(senders)), rng)

    def search(problem: "RateProblem", floors: Floats) -> Floats:
        return roulette_search(lambda shares, some: problem.among(some).costs(shares), floors, rng)

    return _among_those_in_time(senders, search)


class Optimal:
    """Give the shares that deliver the most layers at a fixed rate, or that cost least under adaptive coding.

    `objective` says whether the time that costs is that of the cohort's last upload, or the sum of the airtimes.
    """

    def __init__(self, objective: str) -> None:
        self._objective = objective
        self._last_question, self._last_shares, self._has_ties = b"", np.empty(0), False

    def __call__(self, senders: Senders) -> Floats:
        if isinstance(coding := _coding(senders), FixedRate):
            return self._most_layers(coding, senders)
        return _among_those_in_time(senders, self._least_cost)

    def _most_layers(self, coding: FixedRate, senders: Senders) -> Floats:
        problem = coding.problem(senders._devices, senders.bits, senders.gain, senders.power_w)
        links = np.array([problem.depths, problem.nats, problem.snrs])
        # The search sees the links in sorted order, so that no device gains from its number.
        order = np.lexsort(links)
        # A fleet that all takes part poses the same problem in every round.
        if (question := links[:, order].tobytes()) != self._last_question:
            from simfl.planning.most_layers import most_layers  # It needs numba, as adaptive coding may not.

            self._last_question, self._last_shares = question, most_layers(problem.among(order))
            alike = ~np.diff(links[:, order]).any(axis=0)
            self._has_ties = bool(np.diff(self._last_shares)[alike].any())
        if self._has_ties:
            order = np.lexsort((senders.rng.random(len(senders)), *links))
        shares = np.empty(len(senders))
        shares[order] = self._last_shares
        return shares

    def _least_cost(self, problem: "RateProblem", floors: Floats) -> Floats:
        if self._objective == "sum" or problem.time_weight == 0:
            return equalise_marginals(problem.costs, floors)
        from simfl.planning.earliest_end import earliest_end

        return earliest_end(problem, floors)


def rate_problem(senders: Senders) -> "RateProblem":
    """Describe the senders' uploads under adaptive coding."""
    coding, holds_power = cast(Adaptive, _coding(senders)), senders._choices.power_w is not None
    gain = np.maximum(senders.gain, 1e-100)
    return coding.problem(senders.bits, gain, senders.power_w, senders.busy_s, senders.deadline_s, holds_power)


def served(floors: Floats, senders: Senders) -> np.ndarray:
    """Give the places of as many senders as the band can give their least shares, the least demanding first."""
    if floors.sum() < 1:
        return np.arange(len(floors))
    # A generator of its own makes the same draw whenever this dispatch is asked about.
    order = np.lexsort(
        (generator(senders._network.seed, "ties for band", senders._moment.decision).random(len(floors)), floors)
    )
    return np.sort(order[np.cumsum(floors[order]) < 1])


def _among_those_in_time(senders: Senders, solve: Callable[["RateProblem", Floats], Floats]) -> Floats:
    problem, shares = rate_problem(senders), np.zeros(len(senders))
    with np.errstate(all="ignore"):
        floors = problem.floors()
        places = served(floors, senders)
        # A device that may stop early needs its band all the same.
        if len(places) == 0 or (senders._network.partial_work and len(places) < len(senders)):
            return np.array(equal(senders))
        shares[places] = solve(problem.among(places), floors[places]) if len(places) > 1 else 1.0
    return shares


def _coding(senders: Senders) -> Coding:
    return cast(Ofdma, senders._network.medium).coding


def policies(objective: str) -> dict[str, AllocationPolicy]:
    """Give the built-in policies by name, for this `cpu.objective`."""
    return {"optimal": Optimal(objective), "equal": equal, "roulette": roulette}
