"""Scoring of logits, which the classical models share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Samples
from simfl.models.interface import Score

Array = NDArray[Any]

_SCORED_AT_ONCE = 512


def cross_entropy(logits: Array, labels: Array) -> tuple[float, int, Array]:
    """The summed loss, the number of right answers, and the loss's gradient by the logits."""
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
    """Mean loss and accuracy. A diverged model has neither, although its argmax still names a class."""
    return (loss / count, correct / count) if math.isfinite(loss) else (math.nan, math.nan)


def score(predict: Callable[[Array], Array], samples: Samples) -> list[Score]:
    """The one score of a classical model, given its function from features to logits."""
    starts = range(0, len(samples.labels), _SCORED_AT_ONCE)
    with np.errstate(all="ignore"):
        logits = np.concatenate([predict(samples.features[at : at + _SCORED_AT_ONCE]) for at in starts])
        loss, accuracy = means(*cross_entropy(logits, samples.labels)[:2], len(logits))
    return [Score(1, accuracy, loss, predictions=logits.argmax(axis=1) if math.isfinite(loss) else None)]
