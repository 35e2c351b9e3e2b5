"""The model as a training algorithm sees it. It keeps account of all that the algorithm asks of it."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from simfl.errors import InputError
from simfl.learning.batching import Batch, BatchList
from simfl.learning.layout import Layout, Parts
from simfl.learning.local_optimisers import is_plain_sgd, natural_gradient, new_direction, spsa_gradient
from simfl.models.interface import Batches, Client, Fit, Model, Parameters
from simfl.scenario.sections.learning import Training

LOSS_WORK = 1 / 3
"""The arithmetic of a loss over that of a gradient, whose backward pass costs about two forward ones."""

Adjust = Callable[[Parameters], Parameters]


def step_work(training: Training, weights: int) -> float:
    """Give the arithmetic of one step of the scenario's optimiser on this many weights, over that of a gradient."""
    return {"spsa": 2 * LOSS_WORK, "natural": 1 + _metric_work(weights)}.get(training.optimizer, 1.0)


def _metric_work(weights: int) -> float:
    # Each weight's derivative of the state passes through half of the circuit, on average.
    return LOSS_WORK * weights / 2


class Recipe(NamedTuple):
    """How `LocalModel.train` trains in one job."""

    training: Training
    learning_rate: float
    blend: float = 1.0
    reference: Parameters | None = None
    """The last round's change to the global model, with which steps are blended."""


class Tally:
    """What a job has measured and spent so far."""

    def __init__(self) -> None:
        self.gradients: list[tuple[int, float, float]] = []
        self.losses: list[tuple[int, float, float]] = []
        self.work = 0.0
        """The arithmetic done, in gradients of one sample."""

        self.qpu_s = 0.0
        self.used_optimiser = False

    def add(self, calls: list[tuple[int, float, float]], fit: Fit, samples: int, work_each: float = 1.0) -> None:
        """Note one call of the model in `calls`, which is `gradients` or `losses`, and charge its work."""
        calls.append((samples, fit.loss, fit.accuracy))
        self.work += samples * work_each
        self.qpu_s += fit.qpu_s

    @property
    def calls(self) -> list[tuple[int, float, float]]:
        """The samples, loss and accuracy of each gradient or, if the job took none, of each loss."""
        return self.gradients or self.losses

    def means(self) -> tuple[float, float]:
        """Give the job's mean loss and accuracy."""
        if len(self.calls) < 2:
            return self.calls[0][1:] if self.calls else (math.nan, math.nan)
        table = np.array(self.calls)
        loss, accuracy = (table[:, 0] @ table[:, 1:] / table[:, 0].sum()).tolist()
        return loss, accuracy


class LocalModel:
    """A model on one device, for one job. `parameters` are the weights of the layers that the device trains."""

    def __init__(
        self, model: Model, layout: Layout, downloaded: Parts, client: Client, recipe: Recipe, rows_in_all: int
    ) -> None:
        self._model, self._layout, self._client, self._recipe = model, layout, client, recipe
        self._size, self._rows_in_all = layout.layers[client.depth - 1].stop, rows_in_all
        self._start, self._untrained = downloaded.weights[: self._size], downloaded.weights[self._size :]
        self.statistics = downloaded.statistics
        """The running statistics, which every gradient moves on."""

        self.tally = Tally()

    def gradient(self, parameters: Parameters, batch: Batch) -> Parameters:
        """Give the gradient of the batch's mean loss, without weight decay or a proximal term."""
        rows = self._rows(batch)
        fit, gradient, statistics = self._model.gradient(self._vector(parameters), rows, self._client)
        self.tally.add(self.tally.gradients, fit, len(rows))
        if statistics is not None:
            self.statistics = statistics
        return self._layout.split(gradient).weights[: self._size]

    def loss(self, parameters: Parameters, batch: Batch) -> float:
        """Give the batch's mean loss."""
        rows = self._rows(batch)
        fit = self._model.loss(self._vector(parameters), rows, self._client)
        self.tally.add(self.tally.losses, fit, len(rows), LOSS_WORK)
        return fit.loss

    def metric(self, parameters: Parameters, batch: Batch) -> Parameters:
        """Give a circuit's mean Fubini–Study metric on the batch, as a square matrix."""
        rows = self._rows(batch)
        try:
            metric, qpu_s = self._model.metric(self._vector(parameters), rows, self._client)
        except NotImplementedError:
            raise InputError("training.optimizer = natural needs a circuit's metric, which this model lacks") from None
        self.tally.work += len(rows) * _metric_work(self._size)
        self.tally.qpu_s += qpu_s
        return metric[: self._size, : self._size]

    def train(self, parameters: Parameters, batches: Iterable[Batch], adjust: Adjust | None = None) -> Parameters:
        """Take one step on each batch as [training] says, and give the new parameters.

        `adjust`, if given, receives each gradient and returns the one to use in its place.
        """
        training, _, blend, reference = self._recipe
        self.tally.used_optimiser = True
        fused, blends = is_plain_sgd(training) and adjust is None, blend < 1 and reference is not None
        if fused and not blends and isinstance(batches, BatchList):
            return self._fused(parameters, batches.packed)
        step, batches = self._fused_step if fused else self._new_step(adjust), list(batches)
        drift = 0.0 if reference is None else (1 - blend) / max(len(batches), 1) * reference[: self._size]
        last_loss = -math.inf
        for batch in batches:
            before, parameters = parameters, step(parameters, batch)
            if blends:
                loss = self.tally.calls[-1][1]
                if loss < last_loss:
                    parameters = (parameters - before) * blend + drift + before
                last_loss = loss
        return parameters

    def _new_step(self, adjust: Adjust | None) -> Callable[[Parameters, Batch], Parameters]:
        training, direction = self._recipe.training, new_direction(self._recipe.training)

        def step(parameters: Parameters, batch: Batch) -> Parameters:
            if training.optimizer == "spsa":
                rng = self._client.rng
                gradient = spsa_gradient(lambda at: self.loss(at, batch), parameters, training.perturbation, rng)
                gradient *= training.spsa_gain or self._size**-0.5
            else:
                gradient = self.gradient(parameters, batch)
            if adjust:
                gradient = adjust(gradient)
            if training.weight_decay:
                gradient = gradient + training.weight_decay * parameters
            if training.proximal_weight:
                gradient = gradient + training.proximal_weight * (parameters - self._start)
            if training.optimizer == "natural" and np.isfinite(gradient).all():
                gradient = natural_gradient(gradient, self.metric(parameters, batch), training.damping)
            return parameters - self._recipe.learning_rate * direction(gradient)

        return step

    def _fused_step(self, parameters: Parameters, batch: Batch) -> Parameters:
        rows = self._rows(batch)
        return self._fused(parameters, Batches(rows, np.array([0, len(rows)])))

    def _fused(self, parameters: Parameters, batches: Batches) -> Parameters:
        vector = self._vector(parameters)
        fit = self._model.train(vector, batches, self._recipe.learning_rate, self._client)
        self.tally.add(self.tally.gradients, fit, len(batches.rows))
        weights, self.statistics = self._layout.split(vector)
        return weights[: self._size]

    def _vector(self, parameters: Any) -> Parameters:
        """Give a new vector, as the model itself lays it out."""
        weights = np.array(parameters, self._start.dtype)
        if weights.shape != self._start.shape:
            raise ValueError(f"the parameters have the shape {self._start.shape}, not {weights.shape}")
        if len(self._untrained):
            weights = np.concatenate([weights, self._untrained])
        return self._layout.join(weights, self.statistics)

    def _rows(self, batch: Any) -> Batch:
        # Compiled kernels check no index.
        rows = np.asarray(batch)
        whole = rows.ndim == 1 and len(rows) and rows.dtype.kind in "iu"
        if not (whole and rows.min() >= 0 and rows.max() < self._rows_in_all):
            raise ValueError(f"a batch is one of `batches` or a part of `context.rows`, not {batch!r:.80}")
        return rows.astype(np.int64)
