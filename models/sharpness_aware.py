"""A local algorithm to copy: sharpness-aware steps, which take the gradient at the worst point nearby."""

from collections.abc import Sequence

import numpy as np

import simfl


@simfl.stateless
def train(
    model: simfl.LocalModel,
    parameters: np.ndarray,
    batches: Sequence[np.ndarray],
    context: simfl.TrainingContext,
    radius: float = 0.05,
) -> np.ndarray:
    """Each step takes two gradients, so the job is charged twice the cycles of plain SGD."""
    rises = []
    for batch in batches:
        gradient = model.gradient(parameters, batch)
        length = np.linalg.norm(gradient)
        uphill = parameters + radius * gradient / (length + 1e-12)
        parameters = parameters - context.learning_rate * model.gradient(uphill, batch)
        rises.append(radius * length)
    context.log(sharpness=np.mean(rises))
    return parameters
