"""Two ways to minimise a sum of convex, falling costs over shares of the band."""

import numpy as np

from simfl.physics import Floats
from simfl.radio.coding import BandProblem

_NUDGE = 1e-4
_NUDGES = np.exp([[-_NUDGE], [0.0], [_NUDGE]])

POPULATION, MUTATION_RATE = 24, 0.8


def _spread(floors: Floats, weights: Floats) -> Floats:
    """Give each device its floor, and the rest of the band in proportion to `weights`."""
    return floors + (1 - floors.sum()) * weights / weights.sum(axis=-1, keepdims=True)


def equalise_marginals(problem: BandProblem) -> Floats:
    """Newton's method on the optimum's condition: devices above their floor gain alike from more band.

    It works on logarithms, because a weak link's cost can be e^1000000.
    """
    floors = problem.floors
    shares = best = _spread(floors, np.ones(len(floors)))
    reach, last_step = np.ones(len(floors)), np.zeros(len(floors))
    for _ in range(200):
        below, here, above = problem.log_cost(shares * _NUDGES)
        elasticity = np.maximum((below - above) / (2 * _NUDGE), 1e-12)
        marginal = here + np.log(elasticity / shares)
        slope = np.maximum(1 + elasticity + (below - 2 * here + above) / (_NUDGE**2 * elasticity), 0.5)
        if not np.isfinite(marginal + slope).all():
            if shares is best:
                break
            shares, reach = (shares + best) / 2, reach / 2
            continue
        best, level, slope = shares, np.arcsinh(marginal), slope / np.hypot(marginal, 1)
        step = _balanced_step(shares, level, slope, np.maximum(floors / shares - 1, -reach / 2), reach)
        if np.abs(step).max() < 1e-7:
            break
        # A device that turns round has overshot a kink in its cost.
        reach = np.where(step * last_step < 0, reach / 2, np.minimum(reach * 1.2, 1))
        shares, last_step = shares * (1 + step), step
    return best / best.sum()


def _balanced_step(shares: Floats, level: Floats, slope: Floats, least: Floats, most: Floats) -> Floats:
    """Relative changes (level − v) / slope, clipped, at the v for which the shares' sum stays the same."""
    corners = np.concatenate([level - slope * most, level - slope * least])
    order = corners.argsort()
    corners, pull = corners[order], shares / slope
    falls = np.cumsum(np.concatenate([pull, -pull])[order][:-1]) * (corners[1:] - corners[:-1])
    common = np.interp(shares @ most, np.concatenate([[0], np.cumsum(falls)]), corners)
    return np.minimum(np.maximum((level - common) / slope, least), most)


def roulette_search(problem: BandProblem, rng: np.random.Generator) -> Floats:
    """Keep a population of allocations, redraw it in proportion to 1/cost, and mutate it.

    Cost is counted from just below the best so far, or close rivals would all have the same chance.
    """
    floors, devices = problem.floors, len(problem.floors)
    genes = rng.normal(0, 0.5, (POPULATION, devices))
    genes[0] = 0
    generations = min(max(40, 2 * devices), 200)
    for generation in range(generations):
        shares = _spread(floors, np.exp(genes))
        log_costs = np.minimum(np.logaddexp.reduce(problem.log_cost(shares), axis=1), 1e300)
        best = log_costs.argmin()
        excess = log_costs - log_costs[best]
        wheel = np.cumsum(1 / (excess + 1e-3 * excess.mean() + 1e-300))
        parents = wheel.searchsorted(rng.random(POPULATION) * wheel[-1])
        parents[0] = best
        mutated = rng.random(genes.shape) < min(MUTATION_RATE, 3 / devices)
        mutated[0] = False
        size = 0.6 * 0.1 ** (generation / generations)
        genes = genes[parents] + mutated * rng.normal(0, size, genes.shape)
    return shares[best]
