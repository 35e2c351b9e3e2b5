"""One device's training."""

import math

import numpy as np
from numpy.typing import NDArray

from simfl.models.interface import Batches, Client, Fit, Model, Parameters
from simfl.scenario.sections.learning import Training


def draw_batches(rows: NDArray[np.int64], training: Training, rng: np.random.Generator) -> Batches:
    """Shuffled passes over a device's rows. An epoch ends with a short batch; steps run on into the next pass."""
    count, size = len(rows), min(training.batch_size, len(rows))
    if training.steps:
        bounds = np.arange(training.steps + 1) * size
    else:
        starts = np.arange(training.epochs or 1)[:, None] * count + np.arange(0, count, size)
        bounds = np.append(starts, len(starts) * count)
    passes = np.empty((math.ceil(bounds[-1] / count), count), np.int64)
    passes[:] = rows
    return Batches(rng.permuted(passes, axis=1, out=passes).ravel()[: bounds[-1]], bounds)


def train_blended(
    model: Model,
    parameters: Parameters,
    batches: Batches,
    learning_rate: float,
    client: Client,
    blend: float,
    reference: Parameters,
) -> Fit:
    """SGD in which, while the loss falls, a step is μ · its own + (1 − μ) · the last global change / steps."""
    sizes = np.diff(batches.bounds)
    drift = (1 - blend) / len(sizes) * reference
    fits: list[Fit] = []
    for start, size in zip(batches.bounds.tolist(), sizes.tolist(), strict=False):
        before = parameters.copy()
        batch = Batches(batches.rows[start : start + size], np.array([0, size]))
        fits.append(model.train(parameters, batch, learning_rate, client))
        if len(fits) > 1 and fits[-1].loss < fits[-2].loss:
            parameters -= before
            parameters *= blend
            parameters += drift
            parameters += before
    return Fit(*(sizes @ np.array(fits) / sizes.sum()).tolist())
