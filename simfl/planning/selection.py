"""Selection policies: from the candidates and a count, to at most that many device numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from simfl.planning.views import Candidates

SelectionPolicy = Callable[[Candidates, int], Any]


def uniform(candidates: Candidates, count: int) -> list[int]:
    """The edge paper's scheme II."""
    return candidates.sample(count)


def weighted(candidates: Candidates, count: int) -> list[int]:
    """The edge paper's scheme I. A device drawn twice trains once and counts twice."""
    return candidates.sample(count, by_size=True)


def best_channel(candidates: Candidates, count: int, factor: int) -> list[int]:
    """The strongest signals in a random shortlist, which leaves every device a chance."""
    shortlist = candidates.among(candidates.sample(count * factor))
    strength = shortlist.gain * shortlist.power_w
    ranked = np.lexsort((shortlist.rng.random(len(shortlist)), -strength))
    return shortlist.devices[ranked[:count]].tolist()


def selection_rules(shortlist_factor: int) -> dict[str, Any]:
    return {"uniform": uniform, "weighted": weighted, "best-channel": partial(best_channel, factor=shortlist_factor)}
