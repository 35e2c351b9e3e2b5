"""How much each update counts under each aggregation rule.

A layer moves by the combined change × Σ weights / Σ dues, so a rule that discounts an update also takes a shorter step.
"""

from collections.abc import Callable
from typing import NamedTuple

from simfl.learning.interface import Arrival
from simfl.scenario.sections.learning import Server


class Weighting(NamedTuple):
    """The terms on which one ended job enters a merge."""

    weights: list[float]
    """Its weight in each layer that it delivered."""

    dues: list[float]
    """What it adds to the divisor of each of the first layers."""

    mixing: float | None = None
    """If set, the server moves this part of the way to the device's model, and does not add its change."""


def staleness_weight(server: Server, staleness: int) -> float:
    """Give the discount of an update whose model has been through `staleness` merges since its download."""
    if server.staleness == "polynomial":
        return (staleness + 1) ** -server.staleness_a
    if server.staleness == "hinge":
        return 1 / (server.staleness_a * max(staleness - server.staleness_b, 0) + 1)
    return 1.0


def _received(server: Server, arrival: Arrival, depth: int) -> Weighting:
    """Take the mean over what arrived."""
    weights = [arrival.weight * arrival.draws] * arrival.layers
    return Weighting(weights, weights)


def _expected(server: Server, arrival: Arrival, depth: int) -> Weighting:
    """Divide each layer by its decoding probability, and the sum by the whole cohort (the quantum paper's eq. 20)."""
    weight = arrival.weight * arrival.draws
    return Weighting([weight / chance for chance in arrival.probabilities[: arrival.layers]], [weight] * depth)


def _buffered(server: Server, arrival: Arrival, depth: int) -> Weighting:
    """Take the mean over what arrived, with each change scaled by its staleness weight."""
    dues = _received(server, arrival, depth).dues
    return Weighting([due * staleness_weight(server, arrival.staleness) for due in dues], dues)


def _mixed(server: Server, arrival: Arrival, depth: int) -> Weighting:
    """Make W ← (1 − α)·W + α·w for an arriving model w. An update that was drawn twice is mixed in twice."""
    mixing = server.mixing * (staleness_weight(server, arrival.staleness) if server.aggregation == "async" else 1)
    return Weighting([1.0] * arrival.layers, [1.0] * arrival.layers, 1 - (1 - mixing) ** arrival.draws)


def choose_weighting(server: Server) -> Callable[[Server, Arrival, int], Weighting]:
    """Give the function that weighs an ended job under `server.aggregation`."""
    sync = _expected if server.normalise == "expected" else _received
    return {"sync": sync, "semi-async": _mixed, "async": _mixed, "buffered": _buffered}[server.aggregation]
