"""Sums in the air. Devices send symbols x_k of unit power at once, and the server gets y = Σ √snr_k · x_k + noise.

The noise has unit power. The server estimates Σ x_k as y/√η, so that device k enters with the amplitude √(snr_k/η).
"""

import math

import numpy as np
from scipy.integrate import quad
from scipy.special import exp1, i0e

from simfl.physics import Floats


def best_level(highest_snrs: Floats) -> float:
    """Give the η with the least error, at which devices that can reach it invert their gain and the rest send all.

    It is the least, over the j weakest devices, of ((1 + Σ snr) / Σ √snr)² (Cao, Zhu, Xu and Huang, "Optimized Power
    Control for Over-the-Air Computation in Fading Channels").
    """
    rising = np.sort(highest_snrs)
    return float(np.min((1 + np.cumsum(rising)) / np.cumsum(np.sqrt(rising))) ** 2)


def inversion_cost(cutoff: float, rician_k: float) -> float:
    """Give the mean of 1/fade, where fades below the cutoff count as 0. Under Rayleigh fading it is E₁(cutoff).

    A device that inverts all other fades arrives with its mean SNR over this cost (Zhu, Wang and Huang, "Broadband
    Analog Aggregation for Low-Latency Federated Edge Learning").
    """
    if not rician_k:
        return float(exp1(cutoff))

    def density(log_fade: float) -> float:
        direct, field = math.sqrt(rician_k), math.sqrt((rician_k + 1) * math.exp(log_fade))
        return (rician_k + 1) * math.exp(-((field - direct) ** 2)) * i0e(2 * direct * field)

    width = 8 / math.sqrt(rician_k + 1)
    low, high = math.log(max(cutoff, max(1 - width, 0) ** 2)), 2 * math.log(math.sqrt(max(cutoff, 1)) + width)
    return quad(density, low, high)[0]
