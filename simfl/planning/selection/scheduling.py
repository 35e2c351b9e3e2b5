"""The radio's own schedulers, as in Yang et al., "Scheduling Policies for Federated Learning in Wireless Networks"."""

import numpy as np

from simfl.planning.views import Candidates


class RoundRobin:
    """Devices take turns in an order that is drawn once. One that is not ready misses its turn."""

    def __init__(self) -> None:
        self._places: np.ndarray | None = None
        self._next = 0

    def __call__(self, candidates: Candidates, count: int) -> list[int]:
        if self._places is None:
            self._places = candidates.rng.permutation(candidates.fleet_size)
        devices = candidates.devices
        picked = devices[np.argsort((self._places[devices] - self._next) % candidates.fleet_size)[:count]]
        self._next = self._places[picked[-1]] + 1
        return picked.tolist()


def proportional_fair(candidates: Candidates, count: int) -> list[int]:
    """Pick the devices whose gain is furthest above its own mean. Among equals, those with the fewest jobs go first."""
    fade = candidates.gain / candidates.mean_gain
    order = np.lexsort((candidates.rng.random(len(candidates)), candidates.jobs, -fade))
    return candidates.devices[order[:count]].tolist()
