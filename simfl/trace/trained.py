"""The model that a run trained, ready to use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.new_samples import prepare_samples
from simfl.data.preparation import Preparation
from simfl.errors import InputError
from simfl.models.interface import Model, Parameters


@dataclass(frozen=True, repr=False, eq=False)
class TrainedModel:
    """A run's final global model, with the preparation of its features.

    `samples` are as they are in the source, before any scaling: an array with a sample in each row, or a DataFrame
    with the table's columns. `depth` is the number of layers to use, and is the full depth unless given.
    """

    _model: Model
    _preparation: Preparation
    parameters: Parameters
    depths: tuple[int, ...]
    """The depths at which the model can be used."""

    @property
    def labels(self) -> NDArray[Any]:
        """The source's label for each column of the logits."""
        return np.array(self._preparation.labels)

    def predict(self, samples: Any, depth: int | None = None) -> NDArray[Any]:
        """Give the source's label for each sample."""
        return self.labels[self.logits(samples, depth).argmax(axis=1)]

    def logits(self, samples: Any, depth: int | None = None) -> NDArray[np.floating]:
        """Give a row of logits for each sample, whose softmax is the chance of each of `labels`."""
        return self._model.logits(self.parameters, self.prepare(samples), self._checked(depth))

    def prepare(self, samples: Any) -> NDArray[Any]:
        """Give the flat features that the model itself takes: filled, encoded, scaled and reduced as in the run."""
        return prepare_samples(samples, self._preparation)

    def export(self, depth: int | None = None) -> Any:
        """Give a circuit as a QNode with its weights, a torch module as itself, or else the layers' arrays."""
        return self._model.export(self.parameters, self._checked(depth))

    def _checked(self, depth: int | None) -> int:
        if depth is not None and depth not in self.depths:
            raise InputError(f"depth = {depth!r}: this model can be used at {', '.join(map(str, self.depths))}")
        return self.depths[-1] if depth is None else int(depth)

    def __repr__(self) -> str:
        return f"<TrainedModel: {len(self.parameters):,} parameters, {len(self.labels)} classes, depths {self.depths}>"
