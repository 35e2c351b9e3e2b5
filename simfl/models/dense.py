"""Logistic regression and multilayer perceptrons, on BLAS."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import blas

from simfl import limits
from simfl.data.dataset import Dataset
from simfl.errors import InputError
from simfl.models.classification import Array, cross_entropy, means, score
from simfl.models.interface import Batches, Client, Fit, Model, Parameters, Score, Slope, Starmap

Layers = list[tuple[Array, Array]]

_SMALL_PRODUCT = 100**3


class DenseNetwork(Model):
    """Fully connected layers with ReLU between them. Without hidden layers it is logistic regression.

    The vector holds each layer's weights, as an (inputs, outputs) matrix by rows, and then its biases.
    """

    def __init__(self, dataset: Dataset, hidden: Sequence[int]) -> None:
        self._dataset = dataset
        self._shapes = list(pairwise([dataset.train.features.shape[1], *hidden, len(dataset.class_names)]))
        weights = [inputs * outputs for inputs, outputs in self._shapes]
        size = sum(weights) + sum(outputs for _, outputs in self._shapes)
        if size > limits.PARAMETERS:
            raise InputError(
                f"model.hidden = {list(hidden)} gives {size:,} parameters; the limit is {limits.PARAMETERS:,}"
            )
        self.layer_sizes: tuple[int, ...] = (size,)
        # A multiply and an add per weight: forwards, for its gradient and, past the first layer, backwards.
        self.operations_by_depth = (6.0 * sum(weights) - 2.0 * weights[0],)

    def initial_parameters(self, rng: np.random.Generator) -> Parameters:
        """Zero biases, and uniform weights: within √(6/inputs) before a ReLU (He), else √(1/inputs)."""
        parameters = np.zeros(self.layer_sizes, dtype=np.float32)
        for number, (weights, _) in enumerate(self._layers(parameters), 1):
            bound = np.sqrt((6 if number < len(self._shapes) else 1) / len(weights))
            weights[:] = rng.uniform(-bound, bound, weights.shape)
        return parameters

    def gradient(self, parameters: Parameters, rows: Array, client: Client) -> Slope:
        layers, gemm, samples = self._layers(parameters), _gemm(parameters), self._dataset.train
        total = np.zeros_like(parameters)
        with np.errstate(all="ignore"):
            *inputs, logits = _forward(gemm, layers, samples.features.take(rows, axis=0))
            loss, correct, gradient = cross_entropy(logits, samples.labels.take(rows))
            _descend(gemm, layers, inputs, gradient / len(rows), self._layers(total))
        return Slope(Fit(*means(loss, correct, len(rows))), total)

    def loss(self, parameters: Parameters, rows: Array, client: Client) -> Fit:
        samples = self._dataset.train
        with np.errstate(all="ignore"):
            loss, correct, _ = cross_entropy(self.logits(parameters, samples.features[rows], 1), samples.labels[rows])
        return Fit(*means(loss, correct, len(rows)))

    def logits(self, parameters: Parameters, features: Array, depth: int) -> Array:
        return _forward(_gemm(parameters), self._layers(parameters), features)[-1]

    def train(self, parameters: Parameters, batches: Batches, learning_rate: float, client: Client) -> Fit:
        if not (parameters.flags.c_contiguous and parameters.flags.writeable):
            raise ValueError("BLAS can only update a contiguous, writable vector in place")
        layers, gemm, samples = self._layers(parameters), _gemm(parameters), self._dataset.train
        total_loss, total_correct = 0.0, 0
        with np.errstate(all="ignore"):
            for start, end in pairwise(batches.bounds.tolist()):
                rows = batches.rows[start:end]
                *inputs, logits = _forward(gemm, layers, samples.features.take(rows, axis=0))
                loss, correct, gradient = cross_entropy(logits, samples.labels.take(rows))
                gradient *= -learning_rate / len(rows)
                _descend(gemm, layers, inputs, gradient, layers)
                total_loss += loss
                total_correct += correct
        return Fit(*means(total_loss, total_correct, int(batches.bounds[-1] - batches.bounds[0])))

    def evaluate(self, parameters: Parameters, rng: np.random.Generator, starmap: Starmap) -> list[Score]:
        layers, gemm = self._layers(parameters), _gemm(parameters)
        return score(lambda features: _forward(gemm, layers, features)[-1], self._dataset.held_out)

    def _layers(self, parameters: Parameters) -> Layers:
        """Views of each layer's weights and biases."""
        layers, start = [], 0
        for inputs, outputs in self._shapes:
            block = parameters[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
            layers.append((block[:-1], block[-1]))
            start += block.size
        return layers


def _gemm(parameters: Parameters) -> Any:
    return blas.sgemm if parameters.dtype == np.float32 else blas.dgemm


# BLAS stores matrices by columns, so the products below are written transposed, and no weight is copied.


def _forward(gemm: Any, layers: Layers, features: Array) -> list[Array]:
    """Each layer's input, and then the logits."""
    values = [features]
    for number, (weights, biases) in enumerate(layers, 1):
        outputs = _product(gemm, values[-1], weights)
        outputs += biases
        values.append(np.maximum(outputs, 0, out=outputs) if number < len(layers) else outputs)
    return values


def _product(gemm: Any, given: Array, weights: Array) -> Array:
    """given @ weights.

    Before a large product OpenBLAS repacks the weights, which costs more than a small batch's arithmetic.
    Such a batch is multiplied by slabs of the weights that are small enough to be spared that.
    """
    slab = _SMALL_PRODUCT // (len(given) * weights.shape[1])
    if len(given) > 64 or not 64 <= slab < len(weights):
        return gemm(1.0, weights.T, given.T).T
    total = gemm(1.0, weights[:slab].T, given[:, :slab].T)
    for at in range(slab, len(weights), slab):
        gemm(1.0, weights[at : at + slab].T, given[:, at : at + slab].T, beta=1.0, c=total, overwrite_c=True)
    return total.T


def _descend(gemm: Any, layers: Layers, inputs: list[Array], change: Array, into: Layers) -> None:
    """Propagate `change`, −step × the logits' gradient, and add it up straight into the weights."""
    for depth in reversed(range(len(layers))):
        weights, given, output_change = layers[depth][0], inputs[depth], change
        if depth:
            change = np.multiply(gemm(1.0, output_change, weights.T), given > 0, order="C")
        gemm(1.0, output_change.T, given.T, beta=1.0, c=into[depth][0].T, trans_b=True, overwrite_c=True)
        into[depth][1][:] += output_change.sum(axis=0)
