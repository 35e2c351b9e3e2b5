"""Uploads at the Shannon rate, by a sender that knows its gain.

Sending b bits over W Hz in T seconds takes the efficiency z = b·ln2 / (W·T), in nats per second and hertz, and the
power n·(e^z − 1), where n = noise / gain is the noise referred to the sender, in watts. Arguments broadcast.
"""

import math
from typing import Any

import numpy as np
from scipy.special import lambertw

_BRANCH_POINT = math.nextafter(-1 / math.e, 0)


def best_efficiency(referred_noise_w: Any, max_power_w: Any, least: Any, time_weight: float) -> Any:
    """The z that minimises σ·T + (1 − σ)·energy: 1 + W₀((σ / ((1 − σ)·n) − 1) / e).

    It is raised to `least`, which the time limit sets, and lowered to what the power cap allows. Where those two
    cross, the upload is impossible; the formula then carries on smoothly, for the solver's differences.
    """
    capped = np.log1p(max_power_w / referred_noise_w)
    if time_weight == 1:
        return capped
    ratio = time_weight / ((1 - time_weight) * referred_noise_w)
    free = 1 + lambertw(np.maximum((ratio - 1) / math.e, _BRANCH_POINT)).real if time_weight else 0.0
    return np.where(free >= capped, capped, np.maximum(free, least))


def least_bandwidth(nats_per_s: Any, received_w: Any, noise_w: float, noise_w_per_hz: float) -> Any:
    """The W at which W·ln(1 + received / noise) reaches a rate; infinite if none does. One form of noise is 0."""
    if noise_w:
        return nats_per_s / np.log1p(received_w / noise_w)
    limit = received_w / noise_w_per_hz
    load = np.minimum(nats_per_s / limit, 1 - 1e-6)
    snr = -lambertw(-load * np.exp(-load), -1).real / load - 1
    return np.where(load < 1 - 1e-6, limit / snr, np.inf)
