"""Superposition coding and successive interference cancellation.

L layers are sent at once with power shares ν (the split). Each needs the SINR u (the threshold), and the
sender knows its mean SNR γ. All three are ratios, not dB. Layer l decodes if all before it did and

    χγ·ν_l / (1 + χγ·Σ_{j>l} ν_j) ≥ u,

that is, for a fade χ of at least x_l = max_{j≤l} 1 / (γ·m_j), with the margin m_l = ν_l/u − Σ_{j>l} ν_j.
Under Rayleigh fading it does so with probability p_l = exp(−x_l).
"""

import math

import numpy as np

from simfl.compilation import kernel
from simfl.physics import Floats


@kernel()
def _log_lambert(level: float, guess: float) -> float:
    """log W₀(e^level), from a guess at or below it. SciPy's function cannot be called from a cached kernel."""
    root = min(level, math.log(level)) if level > 1 else level
    root = min(root, guess + (level - guess - math.exp(guess)) / (1 + math.exp(guess)))
    for _ in range(100):
        grown = math.exp(root)
        step = (root + grown - level) / (1 + grown)
        root -= step
        if abs(step) < 1e-8:
            break
    return root


@kernel()
def fill_optimal_split(threshold: float, snr: float, split: Floats) -> None:
    """Write the split that minimises Σ 1/p_l² under Rayleigh fading.

    With w_l = u(1 + u)^(l−1), it has x_l = W₀(c·√w_l) and Σ w_l / (γ·x_l) = 1. Newton's method finds log x₁.
    """
    layers, growth = len(split), math.log1p(threshold)
    top = (layers - 1) * growth
    target = math.log(snr / threshold) - top
    low, high = -target - top, math.log(layers) - target
    first = high
    for _ in range(100):
        level, previous, total, slope = first + math.exp(first), first, 0.0, 0.0
        for layer in range(layers):
            if layer:
                previous = _log_lambert(level + layer * growth / 2, previous)
            split[layer] = math.exp(first - previous)
            term = split[layer] * math.exp(layer * growth - top)
            total += term
            slope += term * (1 + math.exp(first)) / (1 + math.exp(previous))
        excess = math.log(total) - first - target
        if not abs(excess) > 1e-13:
            break
        low, high = (first, high) if excess > 0 else (low, first)
        first += excess * total / slope
        if not low <= first <= high:
            first = (low + high) / 2
    deeper = 0.0
    for layer in range(layers - 1, -1, -1):
        split[layer] = threshold * (split[layer] / (snr * math.exp(first)) + deeper)
        deeper += split[layer]
    for layer in range(layers):
        split[layer] /= deeper


@kernel()
def fill_least_fades(threshold: float, snr: float, optimise: bool, split: Floats, fades: Floats) -> None:
    """Write x_l, infinite for a layer that never decodes. If `optimise`, first replace the split by the best."""
    if optimise:
        fill_optimal_split(threshold, snr, split)
    deeper = 0.0
    for layer in range(len(split) - 1, -1, -1):
        margin = split[layer] / threshold - deeper
        fades[layer] = 1 / (snr * margin) if margin > 0 else math.inf
        deeper += split[layer]
    for layer in range(1, len(split)):
        fades[layer] = max(fades[layer], fades[layer - 1])


@kernel()
def receive(threshold: float, snr: float, fade: float, optimise: bool, split: Floats, fades: Floats) -> int:
    """As `fill_least_fades`, and return how many layers pass the SINR test under this fade."""
    fill_least_fades(threshold, snr, optimise, split, fades)
    passed, deeper = len(split), 0.0
    for layer in range(len(split) - 1, -1, -1):
        if not fade * snr * split[layer] / (1 + fade * snr * deeper) >= threshold * (1 - 1e-12):
            passed = layer
        deeper += split[layer]
    return passed


@kernel()
def log_losses(thresholds: Floats, snrs: Floats, optimise: bool, split: Floats) -> Floats:
    """log Σ_l (1/p_l² − 1) for each link. Leaving out the ones keeps the precision of good links."""
    losses, fades = np.empty(len(snrs)), np.empty(len(split))
    for link in range(len(snrs)):
        fill_least_fades(thresholds[link], snrs[link], optimise, split, fades)
        worst, total = 2 * fades[-1], 0.0
        for fade in fades:
            total -= math.exp(2 * fade - worst) * math.expm1(-2 * fade)
        losses[link] = worst + math.log(total) if worst < math.inf else math.inf
    return losses
