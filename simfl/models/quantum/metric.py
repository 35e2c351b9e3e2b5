"""The Fubini–Study metric F_ij = Re(⟨∂_iψ|∂_jψ⟩ − ⟨∂_iψ|ψ⟩⟨ψ|∂_jψ⟩), summed over samples."""

import math
from typing import Any

import numpy as np

from simfl.models.quantum.arrays import Complexes, Reals
from simfl.models.quantum.backend import Request
from simfl.models.quantum.shifts import Shifts
from simfl.models.quantum.shots import estimated
from simfl.models.quantum.simulator import Batch, Simulator


def from_derivatives(states: Complexes, derivatives: Complexes) -> Reals:
    """Find the metric from states (sample, amplitude) and their derivatives (sample, weight, amplitude)."""
    along = (derivatives @ states.conj()[..., None])[..., 0].T.copy().view(float)
    flat = np.ascontiguousarray(derivatives.swapaxes(0, 1)).reshape(len(along), -1).view(float)
    return flat @ flat.T - along @ along.T


def exact_metric(simulator: Simulator, batch: Batch, depth: int, variants: list[Shifts]) -> Reals:
    """Find the metric from the shifted circuits that give the derivatives of the state vector."""
    finals, combinations = _shifted_states(simulator, batch, depth, variants)
    states = simulator.finals(batch, simulator.extent(depth, depth, False))[0, :, 0]
    return from_derivatives(states.view(complex), (combinations @ finals[0]).view(complex))


def measured_metric(simulator: Simulator, batch: Batch, request: Request, variants: list[Shifts]) -> Reals:
    """Find the metric as hardware does: F = ½ ∂²|⟨ψ(θ)|ψ(θ′)⟩|² / ∂θ∂θ′, with a shift rule for each derivative."""
    finals, combinations = _shifted_states(simulator, batch, request.depths[-1], variants)
    if simulator.mixed:
        overlaps = finals[0] @ finals[1].swapaxes(1, 2)
    else:
        vectors = finals[0].view(complex)
        overlaps = abs(vectors @ vectors.conj().swapaxes(1, 2)) ** 2
    rows, columns = np.triu_indices(overlaps.shape[1])
    overlaps[:, rows, columns] = overlaps[:, columns, rows] = estimated(overlaps[:, rows, columns], request)
    return 0.5 * (combinations @ overlaps @ combinations.swapaxes(1, 2)).sum(axis=0)


def without_negatives(metric: Reals) -> Reals:
    """Drop the negative eigenvalues that shots and noise can leave, which would send a step uphill."""
    if not np.isfinite(metric).all():
        return metric
    values, vectors = np.linalg.eigh(metric)
    return (vectors * values.clip(0)) @ vectors.T


def _shifted_states(simulator: Simulator, batch: Batch, depth: int, variants: list[Shifts]) -> tuple[Reals, Reals]:
    """Give the final state of each variant, and its coefficient (sample, weight, variant) in each derivative."""
    table, count = simulator.table, len(batch.slots)
    used = [shifts for shifts in variants[: depth + 1] if len(shifts.angles)]
    finals = simulator.finals(batch, simulator.extent(depth, depth, True), used)
    factors = np.concatenate([shifts.places[:, 1] for shifts in used])
    coefficients = np.concatenate([shifts.coefficients for shifts in used])
    # A last column of ones serves the terms that have no input.
    inputs = np.ones((count, batch.inputs.shape[1] + 1))
    inputs[:, :-1] = np.concatenate(batch.inputs.swapaxes(1, 2))[:count]
    terms, own = np.nonzero((table.term_factors()[:, None] == factors) & (table.term_weights >= 0)[:, None])
    values = table.term_scales[terms] * coefficients[own] * inputs[:, table.term_inputs[terms]]
    shape = count, len(batch.weights), len(factors)
    places = np.ravel_multi_index((np.arange(count)[:, None], table.term_weights[terms], own), shape)
    sums: Any = np.bincount(places.ravel(), values.ravel(), math.prod(shape))
    return finals, sums.reshape(shape)
