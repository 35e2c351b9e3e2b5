"""Counts of measurement outcomes, drawn from their exact multinomial distribution.

One parameter-shift step takes some 100,000 binomial draws, each with parameters of its own, and NumPy's sampler
spends most of its time preparing for them. The rejection method here is BTRS, from W. Hörmann, "The generation of
binomial random variates", which needs almost no preparation.
"""

import math

import numpy as np

from simfl.models.quantum.arrays import Reals
from simfl.models.quantum.kernels.lane_maths import entry, inlined

_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(8193)])
_GOLDEN, _MIX_1, _MIX_2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_30, _27, _31, _11 = map(np.uint64, (30, 27, 31, 11))


@inlined
def _uniform(counter: np.uint64) -> float:
    """Give SplitMix64's number for this state, in (0, 1)."""
    bits = (counter ^ (counter >> _30)) * _MIX_1
    bits = (bits ^ (bits >> _27)) * _MIX_2
    return (np.int64((bits ^ (bits >> _31)) >> _11) + 0.5) * 2.0**-53


@inlined
def _log_factorial(count: float) -> float:
    return _LOG_FACTORIALS[int(count)] if count < len(_LOG_FACTORIALS) else math.lgamma(count + 1)


@inlined
def _binomial(trials: float, chance: float, counter: np.uint64) -> tuple[float, np.uint64]:
    """Draw the number of successes, for a chance of at most ½."""
    mean = trials * chance
    if mean < 10:
        counter += _GOLDEN
        count, left, odds = 0.0, _uniform(counter), chance / (1 - chance)
        mass = math.exp(trials * math.log1p(-chance))
        while left > mass > 0 and count < trials:
            left -= mass
            count += 1
            mass *= odds * (trials + 1 - count) / count
        return count, counter
    deviation = math.sqrt(mean * (1 - chance))
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    while True:
        u, v = _uniform(counter + _GOLDEN) - 0.5, _uniform(counter + _GOLDEN + _GOLDEN)
        counter += _GOLDEN + _GOLDEN
        margin = 0.5 - abs(u)
        count = np.floor((2 * a / margin + b) * u + mean + 0.5)
        if (margin >= 0.07) & (v * b <= 0.92 * b - 4.2):
            return count, counter
        if 0 <= count <= trials:
            mode = np.floor(mean + chance)
            bound = _log_factorial(mode) + _log_factorial(trials - mode) - _log_factorial(count)
            bound += (count - mode) * math.log(chance / (1 - chance)) - _log_factorial(trials - count)
            if math.log(v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b)) <= bound:
                return count, counter


@entry
def draw_frequencies(chances: Reals, shots: float, counter: np.uint64, left: Reals) -> None:
    """Replace `chances` (circuit, outcome, sample) by the shares of the shots that give each outcome.

    The chances of a circuit may sum to less than 1: the other shots give an outcome that is not listed.
    `left` (2, sample) is room for the shots and the chance that remain.
    """
    for circuit in range(len(chances)):
        for sample in range(chances.shape[2]):
            left[0, sample], left[1, sample] = shots, 1.0
        for outcome in range(chances.shape[1]):
            for sample in range(chances.shape[2]):
                own, trials, rest = chances[circuit, outcome, sample], left[0, sample], left[1, sample]
                if own >= rest - 1e-13:
                    count = trials
                elif own > 0:
                    count, counter = _binomial(trials, min(own, rest - own) / rest, counter)
                    count = count if 2 * own <= rest else trials - count
                else:
                    count = 0.0 if own <= 0 else math.nan
                chances[circuit, outcome, sample] = count / shots
                left[0, sample], left[1, sample] = trials - (count if count > 0 else 0.0), rest - own
