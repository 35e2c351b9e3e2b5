"""A combiner to copy: the point with the least summed distance to the updates, by Weiszfeld's iteration."""

import numpy as np

import simfl


@simfl.stateless
def combine(updates: simfl.Updates, context: simfl.CombiningContext, iterations: int = 20) -> np.ndarray:
    centre = np.median(updates.changes, axis=0)
    for _ in range(iterations):
        distances = np.linalg.norm(updates.changes - centre, axis=1)
        pulls = updates.weights / np.maximum(distances, 1e-9)
        centre = pulls @ updates.changes / pulls.sum()
    # Each device's part in the result goes to `trace.logs`. An attacker's is small.
    context.log(influence=pulls / pulls.sum())
    return centre
