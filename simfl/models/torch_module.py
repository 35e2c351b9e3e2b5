"""A user's `torch.nn.Module` as a model. torch is imported only by runs that use one."""

import copy
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np

from simfl import limits
from simfl.data.dataset import Dataset
from simfl.errors import InputError
from simfl.models.classification import Array, means, score
from simfl.models.interface import Batches, Client, Fit, Model, Parameters, Score, Slope, Starmap
from simfl.plugins import plugin_failure, plugin_name


def is_torch_module(candidate: object) -> bool:
    """Whether this is a `torch.nn.Module` or a subclass of it. Its maker has imported torch already."""
    torch = sys.modules.get("torch")
    kind = candidate if isinstance(candidate, type) else type(candidate)
    return torch is not None and issubclass(kind, torch.nn.Module)


def is_torch_factory(candidate: Any) -> bool:
    """Whether this can be called with no arguments, and not as a circuit's layer is."""

    def takes(*arguments: object, **named: object) -> bool:
        try:
            inspect.signature(candidate).bind(*arguments, **named)
        except (TypeError, ValueError):
            return False
        return True

    return takes() and not takes(None, wires=None) and find_spec("torch") is not None


class TorchModel(Model):
    """A module from features of shape (batch, features) to logits of shape (batch, classes), in float32.

    The vector holds the trainable parameters and then the buffers that training changes, such as BatchNorm's
    statistics, so those are sent and merged too. All else in the module stays as it was built.
    """

    def __init__(self, dataset: Dataset, module: Any) -> None:
        self._dataset, self._given = dataset, module
        self._build(np.random.default_rng(0))

    def initial_parameters(self, rng: np.random.Generator) -> Parameters:
        """A class or a factory is called afresh, seeded from `rng`. An instance starts from the weights that it has."""
        fresh = copy.copy(self)
        fresh._build(rng)
        return fresh._vector

    def gradient(self, parameters: Parameters, rows: Array, client: Client) -> Slope:
        import torch

        samples = self._dataset.train
        self._load(parameters, training=len(rows) > 1 or not self._needs_two)
        with self._running(client.rng):
            logits, labels = self._logits(samples.features[rows]), torch.from_numpy(samples.labels[rows])
            loss = torch.nn.functional.cross_entropy(logits, labels)
            parts = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        gradient = np.zeros_like(parameters)
        trained = torch.cat([part.reshape(-1) for part in parts]).numpy()
        gradient[: len(trained)] = trained
        for name, view in self._buffer_views.items():
            view.copy_(self._module.get_buffer(name).detach())
        fit = Fit(*means(loss.item() * len(rows), int((logits.argmax(dim=1) == labels).sum()), len(rows)))
        return Slope(fit, gradient, None if self.statistics is None else self._vector[self.statistics])

    def loss(self, parameters: Parameters, rows: Array, client: Client) -> Fit:
        return self.gradient(parameters, rows, client).fit

    def logits(self, parameters: Parameters, features: Array, depth: int) -> Array:
        import torch

        self._load(parameters, training=False)
        with self._running(np.random.default_rng(0)), torch.no_grad():
            logits: Array = self._logits(features.copy()).numpy()
        return logits

    def train(self, parameters: Parameters, batches: Batches, learning_rate: float, client: Client) -> Fit:
        import torch

        samples, total_loss, correct = self._dataset.train, 0.0, 0
        self._load(parameters, training=True)
        with self._running(client.rng):
            for start, end in pairwise(self._bounds(batches)):
                rows = batches.rows[start:end]
                labels = torch.from_numpy(samples.labels[rows])
                logits = self._logits(samples.features[rows])
                loss = torch.nn.functional.cross_entropy(logits, labels)
                gradients = torch.autograd.grad(loss, self._trained, allow_unused=True)
                with torch.no_grad():
                    for weights, gradient in zip(self._trained, gradients, strict=True):
                        if gradient is not None:
                            weights.sub_(gradient, alpha=learning_rate)
                total_loss += loss.item() * len(rows)
                correct += int((logits.argmax(dim=1) == labels).sum())
        # A module may replace a buffer rather than write into it.
        for name, view in self._buffer_views.items():
            view.copy_(self._module.get_buffer(name).detach())
        parameters[:] = self._vector
        return Fit(*means(total_loss, correct, int(batches.bounds[-1] - batches.bounds[0])))

    def evaluate(self, parameters: Parameters, rng: np.random.Generator, starmap: Starmap) -> list[Score]:
        import torch

        self._load(parameters, training=False)
        with self._running(rng), torch.no_grad():
            return score(lambda features: self._logits(features.copy()).numpy(), self._dataset.held_out)

    def _build(self, rng: np.random.Generator) -> None:
        """Make a private module whose trainable state is a view of one NumPy vector."""
        import torch

        with self._running(rng):
            module = self._new_module()
            self._module = module.to("cpu", torch.float32).eval()
            # Lazy layers take their shapes from the first batch.
            self._logits(self._two_samples())
            self._trained = [weights for weights in module.parameters() if weights.requires_grad]
            if not 0 < (count := sum(weights.numel() for weights in self._trained)) <= limits.PARAMETERS:
                raise self._fault(f"has {count:,} trainable parameters; it needs 1 to {limits.PARAMETERS:,}")
            built = {name: buffer.clone() for name, buffer in module.named_buffers()}
            # torch counts products and convolutions only, and every parameter is at least updated.
            self.operations_by_depth = (max(self._trial_step(), 2.0 * count),)
            self._needs_two = not self._trains_on_one()

        moving = [
            name
            for name, buffer in built.items()
            if buffer.is_floating_point() and not torch.equal(buffer, module.get_buffer(name))
        ]
        state = [*self._trained, *(built[name] for name in moving)]
        flat = torch.cat([tensor.detach().reshape(-1) for tensor in state])
        parts = flat.split([tensor.numel() for tensor in state])
        views = [part.view(tensor.shape) for part, tensor in zip(parts, state, strict=True)]
        for weights, view in zip(self._trained, views, strict=False):
            weights.data = view
        self._buffer_views = dict(zip(moving, views[len(self._trained) :], strict=True))
        self._buffer_sources = built | self._buffer_views
        self._vector: Parameters = flat.numpy()
        self.layer_sizes: tuple[int, ...] = (len(self._vector),)
        self.statistics = np.arange(len(flat)) >= count if moving else None

    def _new_module(self) -> Any:
        if isinstance(self._given, type):
            module = self._given()
        else:
            # A factory may return the same instance each time.
            module = copy.deepcopy(self._given if is_torch_module(self._given) else self._given())
        if not is_torch_module(module):
            raise self._fault(
                f"returned {type(module).__name__}; it must return a torch.nn.Module or, as a circuit's layer, "
                "take the arguments (weights, wires)"
            )
        return module

    def _trains_on_one(self) -> bool:
        """BatchNorm cannot, unless each channel has several values."""
        try:
            self._logits(self._two_samples()[:1])
        except Exception:
            return False
        return True

    def _bounds(self, batches: Batches) -> list[int]:
        """Where the module needs two samples, a last batch of one joins the batch before it."""
        bounds: list[int] = batches.bounds.tolist()
        if not self._needs_two:
            return bounds
        sizes = np.diff(bounds)
        if sizes[0] == 1:
            raise self._fault(
                "cannot train on a batch of one sample, as with BatchNorm. Give each device two samples or more, "
                "and choose a training.batch_size that leaves no batch of one, or use LayerNorm"
            )
        return [start for start, size in zip(bounds, sizes, strict=False) if size > 1] + bounds[-1:]

    def _trial_step(self) -> float:
        """Run one training pass, without its update, and count its operations per sample."""
        from torch.utils.flop_counter import FlopCounterMode

        self._module.train()
        with FlopCounterMode(display=False) as counter:
            self._logits(self._two_samples()).sum().backward()
        self._module.zero_grad()
        return float(counter.get_total_flops() / 2)

    def _two_samples(self) -> Array:
        return self._dataset.train.features[[0, -1]]

    def _load(self, parameters: Parameters, *, training: bool) -> None:
        self._vector[:] = parameters
        for name, source in self._buffer_sources.items():
            owner, _, leaf = name.rpartition(".")
            in_vector = name in self._buffer_views
            setattr(self._module.get_submodule(owner), leaf, source if in_vector else source.clone())
        if self._module.training != training:
            self._module.train(training)

    def _logits(self, features: Array) -> Any:
        import torch

        logits = self._module(torch.from_numpy(features))
        wanted = (len(features), len(self._dataset.class_names))
        found = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        if found != wanted:
            raise self._fault(
                f"returned {found} for features of shape {features.shape}; it must return logits of shape "
                f"{wanted}, one for each of the data's {wanted[1]} classes"
            )
        return logits

    @contextmanager
    def _running(self, rng: np.random.Generator) -> Iterator[None]:
        """Seed torch from `rng` on one thread, then restore the user's settings, and explain failures."""
        import torch

        state, threads = torch.get_rng_state(), torch.get_num_threads()
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        torch.set_num_threads(1)
        try:
            with torch.enable_grad():
                yield
        except InputError:
            raise
        except Exception as error:
            failure = plugin_failure("model.kind", self._given, error)
            features = self._dataset.train.features.shape[1]
            raise InputError(f"{failure} (it is given batches of shape (samples, {features}))") from error
        finally:
            torch.set_rng_state(state)
            torch.set_num_threads(threads)

    def _fault(self, cause: str) -> InputError:
        return InputError(f"model.kind = {plugin_name(self._given)} {cause}")
