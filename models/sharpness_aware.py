"""A local algorithm to copy: sharpness-aware steps, which take the gradient at the worst point nearby."""

import numpy as np

import simfl


@simfl.stateless
def train(model, parameters, batches, context, radius=0.05):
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
