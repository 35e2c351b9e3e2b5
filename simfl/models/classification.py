"""Losses and scores of logits, which the classical models share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Dataset
from simfl.models.interface import Model, Parameters, Score, Starmap

Array = NDArray[Any]

SCORED_AT_ONCE = 512
_OPERATIONS_PER_TASK = 2e9
_MOST_TASKS = 16


class Classifier(Model):
    """A classical model, whose scores all follow from its logits."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def all_logits(self, parameters: Parameters, features: Array, seed: int) -> Array:
        """Give the logits of every depth, in the shape (depths, samples, classes)."""
        raise NotImplementedError

    def logits(self, parameters: Parameters, features: Array, depth: int) -> Array:
        return self.all_logits(parameters, features, 0)[depth - 1]

    def evaluate(self, parameters: Parameters, rng: np.random.Generator, starmap: Starmap) -> list[Score]:
        labels = self.dataset.held_out.labels
        # The tasks follow from the model and the data alone, so the scores do not depend on the number of cores.
        worthwhile = min(math.ceil(len(labels) * self.operations_by_depth[-1] / _OPERATIONS_PER_TASK), _MOST_TASKS)
        size = SCORED_AT_ONCE * math.ceil(len(labels) / worthwhile / SCORED_AT_ONCE)
        tasks = [(parameters, slice(at, at + size), int(rng.integers(2**63))) for at in range(0, len(labels), size)]
        parts = starmap(_held_out_logits, tasks) if len(tasks) > 1 else [_held_out_logits(self, *tasks[0])]
        return [_score(depth, logits, labels) for depth, logits in enumerate(np.concatenate(parts, axis=1), 1)]


def _held_out_logits(model: Classifier, parameters: Parameters, rows: slice, seed: int) -> Array:
    return model.all_logits(parameters, model.dataset.held_out.features[rows], seed)


def _score(depth: int, logits: Array, labels: Array) -> Score:
    with np.errstate(all="ignore"):
        loss, accuracy = means(*cross_entropy(logits, labels)[:2], len(labels))
    return Score(depth, accuracy, loss, predictions=logits.argmax(axis=1) if math.isfinite(loss) else None)


def in_parts(predict: Callable[[Array], Array], features: Array) -> Array:
    """Find logits of shape (depths, samples, classes) a few samples at a time, which bounds the memory needed."""
    starts = range(0, len(features), SCORED_AT_ONCE)
    with np.errstate(all="ignore"):
        return np.concatenate([predict(features[at : at + SCORED_AT_ONCE]) for at in starts], axis=1)


def cross_entropy(logits: Array, labels: Array) -> tuple[float, int, Array]:
    """Give the summed loss, the number of right answers, and the loss's gradient by the logits."""
    samples = np.arange(len(labels))
    guesses = logits.argmax(axis=1)
    shifted = logits - logits[samples, guesses][:, None]
    gradient = np.exp(shifted)
    totals = gradient.sum(axis=1)
    loss = (np.log(totals) - shifted[samples, labels]).sum()
    gradient /= totals[:, None]
    gradient[samples, labels] -= 1
    return float(loss), int(np.count_nonzero(guesses == labels)), gradient


def means(loss: float, correct: int, count: int) -> tuple[float, float]:
    """Give the mean loss and accuracy. A diverged model has neither, although its argmax still names a class."""
    return (loss / count, correct / count) if math.isfinite(loss) else (math.nan, math.nan)
