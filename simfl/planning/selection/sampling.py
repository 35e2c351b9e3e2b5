"""Rules that draw devices at random, and perhaps keep the best of those drawn."""

import numpy as np

from simfl.planning.plan import Plan
from simfl.planning.views import Candidates


def uniform(candidates: Candidates, count: int) -> list[int]:
    """Draw different devices, each as likely as any other: the edge paper's scheme II."""
    return candidates.sample(count)


def weighted(candidates: Candidates, count: int) -> list[int]:
    """Draw by data size, with replacement: the edge paper's scheme I. A device drawn twice counts twice."""
    return candidates.sample(count, by_size=True)


def best_channel(candidates: Candidates, count: int, shortlist: int = 2) -> list[int]:
    """Keep the strongest signals of a random shortlist, which leaves every device a chance."""
    asked = candidates.among(candidates.sample(count * shortlist))
    ranked = np.lexsort((asked.rng.random(len(asked)), -asked.gain * asked.power_w))
    return asked.devices[ranked[:count]].tolist()


def power_of_choice(candidates: Candidates, count: int, shortlist: int = 2) -> Plan | list[int]:
    """Keep the highest losses of a shortlist that is drawn by data size (Cho et al.'s rpow-d).

    The loss is the one that a device last reported, and a device that has never had a job comes first.
    """
    if len(candidates) <= count:
        return candidates.devices.tolist()
    size, chances = min(count * shortlist, len(candidates)), candidates.samples / candidates.samples.sum()
    asked = candidates.among(candidates.rng.choice(candidates.devices, size, replace=False, p=chances))
    loss = np.where(asked.jobs == 0, np.inf, np.nan_to_num(asked.local_loss))
    picked = asked.devices[np.lexsort((asked.rng.random(size), -loss))[:count]]
    # Size has counted in the draw, unless every device was drawn. A buffer may mix both kinds, so they share a scale.
    return Plan(picked, weights=candidates.samples.mean() if size < len(candidates) else None)
