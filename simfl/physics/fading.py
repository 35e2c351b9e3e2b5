"""Small-scale fading. A fade χ is the power gain over its mean, so its own mean is 1.

K is the Rician ratio of direct to scattered power; K = 0 is Rayleigh fading, χ ~ Exp(1).
"""

import cmath
import math
from typing import Any

import numpy as np

from simfl.physics import Floats

PATHS = 64


def draw_fade(first: float, second: float, rician_k: float) -> float:
    """χ from two uniform draws, which give the scattered field's power and phase (Box–Muller)."""
    power = -math.log(first)
    return fade_of(cmath.rect(math.sqrt(power), math.tau * second), rician_k) if rician_k else power


def moving_field(shifts_hz: Floats, phases: Floats, time_s: float) -> complex:
    """Give a sum of equally strong paths, whose autocorrelation is J₀(2π · doppler · lag) (Clarke's model)."""
    return complex(np.exp(1j * (math.tau * time_s * shifts_hz + phases)).sum()) / math.sqrt(PATHS)


def moving_fields(shifts_hz: Floats, phases: Floats, times_s: Floats) -> Any:
    """Give `moving_field` at evenly spaced times, by turning each path through the same angle at every step."""
    turns = np.empty((len(times_s), PATHS), complex)
    turns[0] = np.exp(1j * (math.tau * times_s[0] * shifts_hz + phases))
    turns[1:] = np.exp(1j * math.tau * (times_s[-1] - times_s[0]) / max(len(times_s) - 1, 1) * shifts_hz)
    return turns.cumprod(axis=0).sum(axis=1) / math.sqrt(PATHS)


def draw_paths(rng: np.random.Generator, doppler_hz: float) -> tuple[Floats, Floats]:
    """Doppler shifts and phases for `moving_field`. Arrival angles span half a circle, so no two shifts are equal."""
    angles = np.pi * (np.arange(PATHS) + rng.random(PATHS)) / PATHS
    return doppler_hz * np.cos(angles), rng.uniform(0, math.tau, PATHS)


def fade_of(field: Any, rician_k: float) -> Any:
    """χ = |√K + field|² / (K + 1)."""
    return abs(math.sqrt(rician_k) + field) ** 2 / (rician_k + 1)


def chance_above(fades: list[float], rician_k: float) -> list[float]:
    """P(χ ≥ fade): exp(−fade) for K = 0, and in general Marcum's Q₁(√(2K), √(2(K + 1) · fade))."""
    if rician_k == 0:
        return [math.exp(-fade) for fade in fades]
    from scipy.special import chndtr

    return (1 - chndtr(2 * (rician_k + 1) * np.minimum(fades, 1e4), 2, 2 * rician_k)).tolist()


def quantile(chance: float, rician_k: float) -> float:
    """Give the fade that χ falls below with this chance."""
    from scipy.special import chndtrix

    return float(chndtrix(chance, 2, 2 * rician_k)) / (2 * (rician_k + 1))
