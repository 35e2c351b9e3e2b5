"""The papers' closed forms, as calculators. No run uses them as step counts or is tested against the bounds."""

import math
from collections.abc import Sequence

import numpy as np

from simfl.errors import InputError
from simfl.physics import Floats, sic
from simfl.scenario.power_split import split_faults


def optimal_split(layers: int, snr_db: float, threshold: float = 1.0) -> Floats:
    """The power shares ν that minimise Σ 1/p_l² under Rayleigh fading."""
    _require_positive(layers=layers, threshold=threshold)
    split = np.empty(int(layers))
    sic.fill_optimal_split(float(threshold), _ratio(snr_db), split)
    return split


def decode_probabilities(split: Sequence[float] | Floats, snr_db: float, threshold: float = 1.0) -> Floats:
    """p_l, the probability that layer l and all before it decode under Rayleigh fading."""
    _require_positive(threshold=threshold)
    shares = np.array(split, float)
    for fault in split_faults("split", shares.tolist(), None, threshold):
        raise InputError(fault)
    fades = np.empty(len(shares))
    sic.fill_least_fades(float(threshold), _ratio(snr_db), False, shares / shares.sum(), fades)
    return np.exp(-fades)


def single_coding_probability(layers: int, snr_db: float, threshold: float = 1.0) -> float:
    """exp(−((1 + u)^L − 1) / γ): the chance of the whole model, sent as one layer in the same airtime."""
    _require_positive(layers=layers, threshold=threshold)
    return float(decode_probabilities([1.0], snr_db, (1 + threshold) ** layers - 1)[0])


def convergence_bound(
    step: float,
    probabilities: Sequence[float] | Floats,
    *,
    smoothness: float,
    convexity: float,
    initial_distance: float,
    variance: float,
    local_steps: int,
    logit_scale: float = 2.0,
    fidelity_weight: float = 0.01,
) -> float:
    """The quantum paper's eq. 28 for the gap to the optimum at step t, which assumes a strongly convex loss:

    (β/μ) · (μβΔ₁ + 2B) / (μt + 2β − μ),  with  B = (E·L²·(2 + (a − 2)λ)² + Lδ) · Σ 1/p_l².
    """
    _require_positive(step=step, smoothness=smoothness, convexity=convexity, probabilities=min(probabilities))
    layers = len(probabilities)
    gradient = local_steps * layers**2 * (2 + (logit_scale - 2) * fidelity_weight) ** 2
    noise = (gradient + layers * variance) * sum(chance**-2 for chance in probabilities)
    start = convexity * smoothness * initial_distance
    return smoothness / convexity * (start + 2 * noise) / (convexity * (step - 1) + 2 * smoothness)


def rounds_needed(error: float, local_steps: float, cohort: int, gradient_bound: float, heterogeneity: float) -> float:
    """The edge paper's eq. 6: R = ((1 + 1/K)·E·G² + (Γ + G²)/E) / ε."""
    _require_positive(error=error, local_steps=local_steps, cohort=cohort)
    squared = gradient_bound**2
    return ((1 + 1 / cohort) * local_steps * squared + (heterogeneity + squared) / local_steps) / error


def iterations_needed(tolerance: float, local_steps: float, cohort: int) -> float:
    """The edge paper's eq. 15: T = (1 + √(1 + ϱ(1 + E + E²K))) / 2ϱ."""
    _require_positive(tolerance=tolerance, local_steps=local_steps, cohort=cohort)
    return (1 + math.sqrt(1 + tolerance * (1 + local_steps + local_steps**2 * cohort))) / (2 * tolerance)


def heterogeneity(global_minimum: float, local_minima: Sequence[float], samples: Sequence[float]) -> float:
    """The edge paper's eq. 20: Γ = F* − Σ p_k·f_k*, where p_k is device k's share of the samples."""
    return global_minimum - float(np.average(local_minima, weights=samples))


def best_local_steps(cohort: int, gradient_bound: float, heterogeneity: float) -> float:
    """The edge paper's eq. 49, which minimises `rounds_needed`: E = √(K(Γ + G²) / ((K + 1)·G²))."""
    _require_positive(cohort=cohort, gradient_bound=gradient_bound)
    return math.sqrt(cohort * (heterogeneity + gradient_bound**2) / ((cohort + 1) * gradient_bound**2))


def _ratio(decibels: float) -> float:
    if not -200 <= decibels <= 200:
        raise InputError(f"snr_db must lie between -200 and 200, not {decibels}")
    return 10 ** (decibels / 10)


def _require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise InputError(f"{name} must be above 0, not {value}")
