"""Combiners: from the changes to one layer that arrived, to the one change that the server applies."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simfl.learning.contexts import CombiningContext
from simfl.learning.seams import stateless
from simfl.models.interface import Parameters


@dataclass(frozen=True)
class Updates:
    """The updates that delivered one layer, in the order of their arrival."""

    changes: Parameters
    """One row for each update, and one column for each weight of the layer."""

    weights: NDArray[np.float64]
    """Each update's weight in a mean. They need not sum to 1."""

    devices: NDArray[np.int64]
    staleness: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.changes)

    def mean(self) -> Parameters:
        """Give the weighted mean, to the last digit as a server that keeps only a running sum finds it."""
        total, weight_in_all = np.zeros_like(self.changes[0]), 0.0
        for weight, change in zip(self.weights.tolist(), self.changes, strict=True):
            total += weight * change
            weight_in_all += weight
        return total / weight_in_all


@stateless
def mean(updates: Updates, context: CombiningContext) -> Parameters:
    """Take the weighted mean. The server never calls this, as a running sum gives the same with less memory."""
    return updates.mean()


@stateless
def median(updates: Updates, context: CombiningContext) -> Parameters:
    """Take each weight's median change (Yin et al., "Byzantine-Robust Distributed Learning")."""
    middle: Parameters = np.median(updates.changes, axis=0)
    return middle


@stateless
def trimmed_mean(updates: Updates, context: CombiningContext, share: float = 0.2) -> Parameters:
    """Average each weight's changes, less the highest and the lowest `share` of them (the same paper)."""
    cut = min(_suspects(share, len(updates)), (len(updates) - 1) // 2)
    middle: Parameters = np.sort(updates.changes, axis=0)[cut : len(updates) - cut].mean(axis=0)
    return middle


@stateless
def krum(updates: Updates, context: CombiningContext, share: float = 0.2, keep: int = 1) -> Parameters:
    """Take the update nearest to its n − f − 2 neighbours, of n in all with f attackers, or average the best `keep`.

    This is from Blanchard et al., "Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent".
    """
    from scipy.spatial.distance import pdist, squareform

    if not isinstance(keep, int) or keep < 1:
        raise ValueError(f"keep must be a whole number from 1 up, not {keep!r}")
    neighbours = max(len(updates) - _suspects(share, len(updates)) - 2, 1)
    distances = np.sort(squareform(pdist(updates.changes, "sqeuclidean")), axis=1)
    best = np.argsort(distances[:, 1 : neighbours + 1].sum(axis=1), kind="stable")[:keep]
    chosen: Parameters = updates.changes[best].mean(axis=0)
    return chosen


def _suspects(share: float, count: int) -> int:
    """Round up, so that the loss of an honest update does not let an attacker in."""
    if not isinstance(share, int | float) or not 0 <= share < 0.5:
        raise ValueError(f"share must be at least 0 and below 0.5, not {share!r}")
    return math.ceil(round(share * count, 9))


COMBINERS = {"mean": mean, "median": median, "trimmed-mean": trimmed_mean, "krum": krum}
