"""Samples as models see them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Samples:
    """Features of shape (samples, features), and labels from 0 to classes − 1."""

    features: NDArray[np.float32]
    labels: NDArray[np.int64]


@dataclass(frozen=True)
class Dataset:
    """What is trained on and what is scored on (the test set, or the validation set when tuning)."""

    train: Samples
    held_out: Samples
    class_names: tuple[str, ...]


@dataclass(frozen=True)
class FederatedData:
    """A data set dealt to devices. Device d holds the training rows `rows[offsets[d]:offsets[d + 1]]`."""

    dataset: Dataset
    rows: NDArray[np.int64]
    offsets: NDArray[np.int64]
