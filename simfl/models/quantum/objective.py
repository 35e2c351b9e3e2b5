"""The loss: Σ over depths of w_l · [(1 − λ) · cross-entropy_l + λ · distillation_l]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.scenario.sections.model import Model


class Objective:
    """Readings have shape (usable depths, classes, samples), and fidelities (usable depths, samples).

    `xp` is NumPy, or Autograd's copy of it where the result will be differentiated.
    """

    def __init__(self, settings: Model, depth: int) -> None:
        slimmable = settings.kind != "qnn"
        self.depths = list(range(1 if slimmable else depth, depth + 1))
        self.scale = settings.logit_scale
        self.distillation = settings.distillation if slimmable else "none"
        given = (slimmable and settings.depth_weights) or [1.0] * settings.layers
        by_depth = np.array(given[:depth], float) * (np.arange(1, depth + 1) >= self.depths[0])
        if not by_depth.any():
            by_depth[-1] = max(given)
        fidelity, kl = (settings.fidelity_weight * (self.distillation == name) for name in ("ipfd", "ipkd"))
        self.weights: NDArray[np.float64] = np.outer([1 - fidelity - kl, fidelity, kl], by_depth)
        """For every layer, the weights of its cross-entropy, its infidelity and its KL divergence."""
        self.needs_fidelity = bool(self.weights[1, :-1].any())

    def log_chances(self, readings: Any, xp: Any = np) -> Any:
        logits = self.scale * (readings - xp.max(readings, axis=1, keepdims=True))
        return logits - xp.log(xp.sum(xp.exp(logits), axis=1, keepdims=True))

    @staticmethod
    def cross_entropy(log_chances: Any, labels: NDArray[np.int64], xp: Any = np) -> Any:
        truth = labels == np.arange(log_chances.shape[1])[:, None]
        return -xp.sum(log_chances * truth, axis=(1, 2)) / len(labels)

    @staticmethod
    def divergence(log_chances: Any, xp: Any = np) -> Any:
        """KL(p_L ‖ p_l) for each depth l."""
        terms = xp.exp(log_chances[-1]) * (log_chances[-1] - log_chances)
        return xp.mean(xp.sum(terms, axis=1), axis=1)

    def loss(self, readings: Any, fidelities: Any, labels: NDArray[np.int64], xp: Any) -> Any:
        """The mean over a batch. `fidelities` counts only if `needs_fidelity`."""
        log_chances = self.log_chances(readings, xp)
        label, fidelity, kl = self.weights[:, self.depths[0] - 1 :]
        terms = label * self.cross_entropy(log_chances, labels, xp) + kl * self.divergence(log_chances, xp)
        return xp.sum(terms + fidelity * (1 - xp.mean(fidelities, axis=1)))

    def distillation_loss(self, log_chances: Any, fidelities: Any) -> NDArray[np.float64]:
        """The distillation term of each depth, before its weight; NaN if there is none."""
        if self.distillation == "ipkd":
            return self.divergence(log_chances)
        return 1 - fidelities.mean(axis=1) if self.distillation == "ipfd" else np.full(len(fidelities), np.nan)
