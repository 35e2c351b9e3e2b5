"""What the learning side asks of a model: a flat vector cut into layers, trained and scored."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Parameters = NDArray[np.floating]


class Batches(NamedTuple):
    """Step s trains on the training rows `rows[bounds[s]:bounds[s + 1]]`."""

    rows: NDArray[np.int64]
    bounds: NDArray[np.int64]


class Fit(NamedTuple):
    """Means over the samples of a training call, each taken just before its step."""

    loss: float
    accuracy: float


class Score(NamedTuple):
    """One depth on the held-out samples. `loss` is the cross-entropy; what a model lacks is NaN."""

    depth: int
    accuracy: float
    loss: float
    fidelity: float = math.nan
    entropy_bits: float = math.nan
    distillation_loss: float = math.nan
    trainable: float = math.nan


class Model(Protocol):
    """A model bound to a `Dataset`. It keeps no state between calls, so a checkpoint needs only the vector."""

    layer_sizes: tuple[int, ...]
    """Parameters in each part that is coded and merged on its own. A classical model has one part."""

    operations_per_sample: float
    """Real arithmetic operations to train on one sample once."""

    circuits_per_sample: int
    """Circuits that hardware would run for one sample's parameter-shift gradient; 0 for a classical model."""

    def initial_parameters(self, rng: np.random.Generator) -> Parameters:
        """A new flat vector."""

    def train(self, parameters: Parameters, batches: Batches, learning_rate: float, rng: np.random.Generator) -> Fit:
        """Take one SGD step on each batch's mean loss, in place. Divergence shows as NaN, not as an error."""

    def evaluate(self, parameters: Parameters, rng: np.random.Generator) -> list[Score]:
        """A score for each usable depth, shallowest first."""
