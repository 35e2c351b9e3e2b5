"""Training and scoring a user's module, in float32."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from simfl.data.dataset import Dataset
from simfl.errors import InputError
from simfl.models.classification import SCORED_AT_ONCE, Array, Classifier, in_parts, means
from simfl.models.interface import Batches, Client, Fit, Parameters, Slope
from simfl.models.pytorch.exits import exits_of, mean_loss
from simfl.models.pytorch.hardware import can_train_after_fork, find_device
from simfl.models.pytorch.inputs import dataset_for, find_form
from simfl.models.pytorch.layout import LoadedModule
from simfl.models.pytorch.source import CPU, Source
from simfl.models.pytorch.survey import survey

_BUILDING_SEED = int(np.random.default_rng(0).integers(2**63))
"""Frozen parameters and constant buffers are drawn from this, so they are the same under every seed of a run."""


class TorchModel(Classifier):
    """A module from a batch of samples to their logits, or to a list of logits with one entry for each exit.

    Layer d of the vector holds what exit d is the first to need: trainable parameters, and then the buffers that
    training changes, such as BatchNorm's statistics. All else in the module stays as it was built.
    """

    def __init__(self, dataset: Dataset, source: Source, device: str = "cpu", soft_targets: float = 0.0) -> None:
        self._source, self._device_name, self._soft_targets = source, device, soft_targets
        with source.running(0):
            self._form = find_form(source, dataset)
        self._shape = tuple(self._form.trial_batch(1).shape[1:])
        with source.running(0, self._shape):
            module = self._new_module(_BUILDING_SEED)
            super().__init__(dataset_for(module, self._form, dataset))
            found = survey(module, self._form, len(dataset.class_names))
        self._entries, self.operations_by_depth, self.uncounted, self._trains_on_one = found
        _, depths, sizes, trained = zip(*self._entries, strict=True)
        self.layer_sizes = tuple(np.bincount(depths, sizes)[1:].astype(int).tolist())
        self.statistics = None if all(trained) else ~np.repeat(trained, sizes)

    @property
    def forks(self) -> bool:  # type: ignore[override]
        return self._device_name == "cpu" and can_train_after_fork()

    def initial_parameters(self, rng: np.random.Generator) -> Parameters:
        """Call a class or a function afresh, seeded from `rng`. An instance starts from the weights that it has."""
        find_device(self._device_name)
        return self._new_loaded(_seed(rng), CPU).read(len(self.layer_sizes))

    def gradient(self, parameters: Parameters, rows: Array, client: Client) -> Slope:
        with self._using(self._worker, parameters, _seed(client.rng), training=self._trains_on(rows)) as loaded:
            loss, correct = self._loss(rows, client.depth)
            gradients = _gradients(loss, loaded.trained(client.depth))
            fit, values = _fit([(loss.detach(), correct)], [len(rows)]), loaded.read(client.depth, gradients)
        gradient = np.zeros_like(parameters)
        gradient[: len(values)] = values
        if self.statistics is None:
            return Slope(fit, gradient)
        statistics = np.concatenate([values, parameters[len(values) :]])[self.statistics]
        gradient[self.statistics] = 0
        return Slope(fit, gradient, statistics)

    def loss(self, parameters: Parameters, rows: Array, client: Client) -> Fit:
        parts = np.array_split(rows, -(-len(rows) // SCORED_AT_ONCE))
        with self._using(self._worker, parameters, _seed(client.rng), training=self._trains_on(rows)), torch.no_grad():
            return _fit([self._loss(part, client.depth) for part in parts], list(map(len, parts)))

    def train(self, parameters: Parameters, batches: Batches, learning_rate: float, client: Client) -> Fit:
        rows, bounds = self.regrouped(batches)
        with self._using(self._worker, parameters, _seed(client.rng), training=True) as loaded:
            weights, results = loaded.trained(client.depth), []
            for start, end in pairwise(bounds.tolist()):
                loss, correct = self._loss(rows[start:end], client.depth)
                gradients = _gradients(loss, weights)
                with torch.no_grad():
                    torch._foreach_add_(weights, gradients, alpha=-learning_rate)
                results.append((loss.detach(), correct))
            values = loaded.read(client.depth)
            parameters[: len(values)] = values
            return _fit(results, np.diff(bounds).tolist())

    def regrouped(self, batches: Batches) -> Batches:
        """Where the module needs two samples, a last batch of one joins the batch before it."""
        if self._trains_on_one:
            return batches
        sizes = np.diff(batches.bounds)
        if sizes[0] == 1:
            raise InputError(
                f"{self._source.name} cannot train on a batch of one sample, as with BatchNorm. Give each device two "
                "samples or more, and choose a training.batch_size that leaves no batch of one, or use LayerNorm"
            )
        return Batches(batches.rows, batches.bounds[np.append(sizes > 1, True)])

    def all_logits(self, parameters: Parameters, features: Array, seed: int) -> Array:
        return self._predict(self._worker, parameters, features, seed)

    def logits(self, parameters: Parameters, features: Array, depth: int) -> Array:
        """Find the logits on the CPU, so that a run made on a GPU can be used without one."""
        return self._predict(self._on_cpu, parameters, features, 0)[depth - 1]

    def export(self, parameters: Parameters, depth: int) -> Any:
        """Give a new module, on the CPU and in evaluation mode. It has all its exits, whatever the depth."""
        loaded = self._new_loaded(_BUILDING_SEED, CPU)
        loaded.load(parameters, training=False)
        return loaded.module

    def fitted(self) -> dict[str, np.ndarray]:
        return self.dataset.preparation.arrays()

    @cached_property
    def _on_cpu(self) -> LoadedModule:
        return self._new_loaded(_BUILDING_SEED, CPU)

    @cached_property
    def _worker(self) -> LoadedModule:
        """The module that trains and is scored."""
        device = find_device(self._device_name)
        return self._on_cpu if device == CPU else self._new_loaded(_BUILDING_SEED, device)

    @cached_property
    def _mode(self) -> Any:
        """The context in which the module runs on a CPU, with faster convolutions where those fit.

        The choice waits for the first batch, because it finds gradients, after which torch may be unable to fork.
        """
        if not any(weights.dim() == 4 for weights in self._on_cpu.module.parameters()):
            return nullcontext
        from simfl.models.pytorch.convolutions import fastest_mode

        with self._source.running(0):
            return fastest_mode(self._new_module(_BUILDING_SEED), self._form.trial_batch(2))

    def _new_module(self, seed: int) -> Any:
        with self._source.running(seed, self._shape):
            module = self._source.new_module()
            # Lazy layers take their shapes from the first batch.
            with torch.no_grad():
                module(self._form.trial_batch(2))
        return module

    def _new_loaded(self, seed: int, device: Any) -> LoadedModule:
        with self._source.running(seed):
            return LoadedModule(self._new_module(seed), self._entries, device)

    @contextmanager
    def _using(
        self, loaded: LoadedModule, parameters: Parameters, seed: int, *, training: bool
    ) -> Iterator[LoadedModule]:
        with self._source.running(seed, self._shape, loaded.device):
            loaded.load(parameters, training=training)
            yield loaded

    def _trains_on(self, rows: Array) -> bool:
        """Tell whether to use training mode. One sample is too few for BatchNorm, and runs in evaluation mode."""
        return len(rows) > 1 or self._trains_on_one

    def _exits(self, loaded: LoadedModule, features: Array) -> list[Any]:
        """Give each exit's logits. `features` must be a copy, as a module may write into its input."""
        batch = self._form.batch(torch.from_numpy(features).to(loaded.device, non_blocking=True))
        with self._mode() if loaded.device == CPU else nullcontext():
            output = loaded.module(batch)
        return exits_of(output, len(features), len(self.dataset.class_names))

    def _loss(self, rows: Array, depth: int) -> tuple[Any, Any]:
        """Give the mean loss and the number of right answers as tensors, so that nothing waits for a GPU."""
        samples, loaded = self.dataset.train, self._worker
        exits = self._exits(loaded, samples.features[rows])[:depth]
        labels = torch.from_numpy(samples.labels[rows]).to(loaded.device, non_blocking=True)
        return mean_loss(exits, labels, self._soft_targets), (exits[-1].argmax(dim=1) == labels).sum()

    def _predict(self, loaded: LoadedModule, parameters: Parameters, features: Array, seed: int) -> Array:
        with self._using(loaded, parameters, seed, training=False), torch.no_grad():
            return in_parts(lambda part: torch.stack(self._exits(loaded, part.copy())).cpu().numpy(), features)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def _gradients(loss: Any, weights: list[Any]) -> list[Any]:
    found = torch.autograd.grad(loss, weights, materialize_grads=True)
    return [gradient.to_dense() if gradient.is_sparse else gradient for gradient in found]


def _fit(results: list[tuple[Any, Any]], sizes: list[int]) -> Fit:
    """Join what `_loss` gave for batches of these sizes."""
    losses, corrects = (torch.stack(column).tolist() for column in zip(*results, strict=True))
    return Fit(*means(float(np.dot(losses, sizes)), sum(corrects), sum(sizes)))
