"""A channel in which each link is now clear and now blocked (Gilbert and Elliott's two states), under Rayleigh fading.

Run `simfl run models/blockage.toml`.
"""

import numpy as np
from numpy.typing import NDArray

import simfl


class Blockage:
    """A link stays clear for `clear_s` and blocked for `blocked_s` on average. Blocked, it loses `loss_db`."""

    def __init__(self, clear_s: float = 20.0, blocked_s: float = 5.0, loss_db: float = 20.0) -> None:
        self.share_blocked, self.rate = blocked_s / (clear_s + blocked_s), 1 / clear_s + 1 / blocked_s
        self.loss = 10 ** (-loss_db / 10)
        self.time_s, self.blocked = -np.inf, np.array(False)

    def __call__(self, links: simfl.LinkView, time_s: float, rng: np.random.Generator) -> NDArray[np.float64]:
        # The chance of being blocked drifts from the last state towards the long-run share.
        memory = np.exp(-self.rate * (time_s - self.time_s))
        chance = memory * self.blocked + (1 - memory) * self.share_blocked
        self.time_s, self.blocked = time_s, rng.random(len(links)) < chance
        links.log(share_blocked=self.blocked.mean())
        return links.mean_gain * np.where(self.blocked, self.loss, 1) * rng.exponential(size=len(links))
