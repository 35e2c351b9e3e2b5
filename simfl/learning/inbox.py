"""What a server has received since its last merge."""

from typing import Any

import numpy as np

from simfl.learning.air import AirSum
from simfl.learning.combiners import Updates
from simfl.learning.layout import Layout, Parts, read_only
from simfl.learning.weighting import Weighting
from simfl.models.interface import Parameters


class Inbox:
    """Running sums for each layer and, only if the combiner needs them, the separate changes."""

    def __init__(self, layout: Layout, like: Parts, *, separate: bool) -> None:
        self._layout, self._separate = layout, separate
        self.sums = Parts(np.zeros_like(like.weights), np.zeros_like(like.statistics))
        self.empty()

    def empty(self) -> None:
        """Forget all updates, as after a merge."""
        self.sums.weights.fill(0)
        self.sums.statistics.fill(0)
        self.weights, self.dues = [0.0] * len(self._layout.layers), [0.0] * len(self._layout.layers)
        """For each layer, the weight that arrived and the divisor of its sum, as `Weighting` defines them."""

        self.mixing = 1.0
        self.senders: list[list[float]] = []
        """Each update's device, its staleness, and its weight in each layer, which is 0 if that did not arrive."""

        self.changes: list[Parameters] = []
        self.air: AirSum | None = None

    def add(self, device: int, staleness: int, update: Parts | None, weighting: Weighting) -> None:
        """Take in an ended job. `update` holds its change and its statistics, unless nothing of it arrived."""
        for place, due in enumerate(weighting.dues):
            self.dues[place] += due
        if update is None:
            return
        for place, weight in enumerate(weighting.weights):
            self.weights[place] += weight
            if not self._separate:
                layer = self._layout.layers[place]
                self.sums.weights[layer] += weight * update.weights[layer]
            if self._layout.statistic_counts[place]:
                layer = self._layout.statistic_layers[place]
                self.sums.statistics[layer] += weight * update.statistics[layer]
        lost = [0.0] * (len(self.weights) - len(weighting.weights))
        self.senders.append([device, staleness, *weighting.weights, *lost])
        if self._separate:
            self.changes.append(update.weights)
        if weighting.mixing is not None:
            self.mixing = weighting.mixing

    def updates(self, place: int) -> Updates:
        """Give the separate updates that delivered a layer."""
        senders = np.array(self.senders)
        chosen = np.flatnonzero(senders[:, 2 + place])
        changes = np.array([self.changes[index][self._layout.layers[place]] for index in chosen])
        devices, staleness = senders[chosen, :2].T.astype(np.int64)
        return Updates(changes, senders[chosen, 2 + place], read_only(devices), staleness)

    def state(self) -> dict[str, Any]:
        """Give the arrays that a checkpoint keeps of this inbox."""
        return {
            "sums": self.sums._asdict(),
            "totals": np.array([self.weights, self.dues]),
            "senders": np.array(self.senders),
            "changes": dict(enumerate(self.changes)),
            "air": vars(self.air) if self.air else {},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.sums, self.senders = Parts(**state["sums"]), state["senders"].tolist()
        self.weights, self.dues = state["totals"].tolist()
        self.changes = list(state.get("changes", {}).values())
        if "air" in state:
            self.air = AirSum(self.sums.weights)
            vars(self.air).update(state["air"])
