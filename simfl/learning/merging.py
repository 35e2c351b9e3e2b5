"""From arriving updates to one change of the global model, layer by layer."""

from typing import NamedTuple

import numpy as np

from simfl.learning.interface import Arrival
from simfl.models.interface import Parameters
from simfl.scenario.sections.learning import Server


def staleness_weight(server: Server, staleness: int) -> float:
    if server.staleness == "polynomial":
        return (staleness + 1) ** -server.staleness_a
    if server.staleness == "hinge":
        return 1 / (server.staleness_a * max(staleness - server.staleness_b, 0) + 1)
    return 1.0


class Merger:
    """Each layer's weighted mean over the updates that delivered it. `sums` and `weights` are its whole state."""

    def __init__(self, server: Server, layers: tuple[slice, ...], model: Parameters) -> None:
        self._server, self._layers = server, layers
        self.sums = np.zeros_like(model)
        self.weights = np.zeros((2, len(layers)))
        """By layer: the weight that arrived, and the weight to divide by."""

    def add(self, change: Parameters | None, base: Parameters, model: Parameters, arrival: Arrival) -> None:
        """Take in an ended job, which trained from `base`. `change` is None if nothing of it arrived."""
        if change is not None:
            weight = self._weight(arrival)
            self._accumulate(change, [weight] * arrival.layers)
            self.weights[1, : arrival.layers] += weight

    def take(self) -> list[tuple[slice, Parameters]]:
        """The change of each layer that anybody delivered. The merger then starts afresh."""
        changes = [
            (layer, self.sums[layer] / divisor)
            for layer, (arrived, divisor) in zip(self._layers, self.weights.T.tolist(), strict=True)
            if arrived
        ]
        self.sums[:], self.weights[:] = 0, 0
        return changes

    def end_round(self) -> None:
        """Note that the round has ended, whether or not there was anything to merge."""

    def _weight(self, arrival: Arrival) -> float:
        return arrival.weight * arrival.draws

    def _accumulate(self, change: Parameters, weights: list[float]) -> None:
        for place, weight in enumerate(weights):
            layer = self._layers[place]
            self.sums[layer] += weight * change[layer]
            self.weights[0, place] += weight


class ExpectedMean(Merger):
    """The quantum paper's eq. 20: each layer over its decoding probability, and the sum over the whole cohort."""

    def add(self, change: Parameters | None, base: Parameters, model: Parameters, arrival: Arrival) -> None:
        weight = self._weight(arrival)
        self.weights[1] += weight
        if change is not None:
            self._accumulate(change, [weight / chance for chance in arrival.probabilities[: arrival.layers]])

    def end_round(self) -> None:
        self.weights[:] = 0


class Buffer(Merger):
    """The mean of the changes, weighted by their staleness."""

    def _weight(self, arrival: Arrival) -> float:
        return arrival.draws * staleness_weight(self._server, arrival.staleness)


class Mixer(Merger):
    """W ← (1 − α)·W + α·w for an arriving model w. An update that was drawn twice is mixed in twice."""

    def add(self, change: Parameters | None, base: Parameters, model: Parameters, arrival: Arrival) -> None:
        if change is not None:
            weight = 1 - (1 - self._mixing(arrival)) ** arrival.draws
            self._accumulate(base - model + change, [weight] * arrival.layers)
            self.weights[1] = 1

    def _mixing(self, arrival: Arrival) -> float:
        return self._server.mixing


class StaleMixer(Mixer):
    """The same, with α scaled by the staleness weight."""

    def _mixing(self, arrival: Arrival) -> float:
        return self._server.mixing * staleness_weight(self._server, arrival.staleness)


class Rule(NamedTuple):
    """An aggregation rule."""

    in_cohorts: bool
    """Whether the next dispatch waits until all jobs have ended."""

    merge_every: int | None
    """Updates received per merge; None for one merge at the end of the round."""

    merger: type[Merger]


def choose_rule(server: Server) -> Rule:
    return {
        "sync": Rule(True, None, ExpectedMean if server.normalise == "expected" else Merger),
        "semi-async": Rule(True, 1, Mixer),
        "async": Rule(False, 1, StaleMixer),
        "buffered": Rule(False, server.buffer, Buffer),
    }[server.aggregation]
