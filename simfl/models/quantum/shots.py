"""Estimates from shots on the compiled backend, and gradients by parameter shift."""

import numpy as np

from simfl.models.quantum.arrays import Reals
from simfl.models.quantum.backend import Request
from simfl.models.quantum.kernels.lanes import LANES
from simfl.models.quantum.kernels.sampling import draw_frequencies
from simfl.models.quantum.readout import confuse
from simfl.models.quantum.shifts import Shifts
from simfl.models.quantum.simulator import Batch, Simulator


def measured(chances: Reals, request: Request) -> Reals:
    """Give the shares of the outcomes (..., outcome, sample) that the processor reports. It may reuse `chances`."""
    return _sampled(confuse(chances, request.processor.noise.misreads()), request)


def estimated(chances: Reals, request: Request) -> Reals:
    """Estimate each chance (..., sample) from a circuit of its own. It may reuse `chances`."""
    return _sampled(chances[..., None, :], request)[..., 0, :]


def _sampled(chances: Reals, request: Request) -> Reals:
    if not (request.processor.shots and chances.size):
        return chances
    shares = np.ascontiguousarray(chances).reshape(-1, *chances.shape[-2:])
    seed = np.uint64(request.rng.bit_generator.random_raw())
    draw_frequencies(shares, float(request.processor.shots), seed, np.empty((2, chances.shape[-1])))
    return shares.reshape(chances.shape)


def shifted_slopes(
    simulator: Simulator, batch: Batch, request: Request, variants: list[Shifts], slopes: tuple[Reals, Reals]
) -> Reals:
    """Give the slopes by the angles (block, factor, lane), from those by the reported shares and by the fidelities.

    Each shifted circuit has shots of its own: one for each depth and basis that the shifted gate reaches, and for
    each fidelity one with the shift on the way out and one with it on the way back.
    """
    (share_slopes, fidelity_slopes), first, depth = slopes, request.depths[0], request.depths[-1]
    found = np.zeros((len(simulator.table.offsets), share_slopes.shape[-1]))
    for shifts in variants[: depth + 1]:
        if not len(shifts.angles):
            continue
        first_read = max(first, shifts.stage)
        extent = simulator.extent(first_read, depth, request.with_fidelity)
        chances, fidelities = simulator.run(batch, extent, request.with_fidelity, shifts)
        results = np.einsum("vdbos,dbos->vs", measured(chances, request), share_slopes[first_read - first :])
        if request.with_fidelity:
            reached = slice(max(1, shifts.stage) - 1, None)
            results += fidelity_slopes[reached] @ estimated(fidelities[:, 0, reached], request)
            results += fidelity_slopes @ estimated(fidelities[:, 1], request)
        np.add.at(found, shifts.places[:, 1], shifts.coefficients[:, None] * results)
    return np.ascontiguousarray(found.reshape(len(found), -1, LANES).swapaxes(0, 1))
