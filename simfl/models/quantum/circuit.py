"""An encoder and a repeated layer, built in or a user's own, as PennyLane operations."""

import inspect
import math
import random
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray

from simfl import limits
from simfl.errors import InputError, Notice
from simfl.models.quantum import ansatz
from simfl.models.quantum.cost import LayerCost
from simfl.models.quantum.shift_rules import shiftable
from simfl.plugins import load_plugin, plugin_failure, plugin_name
from simfl.scenario.sections.model import Model

Operations = list[Any]

GRADIENT_ADVICE = (
    "Use gates that decompose into rotations: qml.TrotterProduct for qml.evolve or qml.exp of a sum, and "
    "qml.ArbitraryUnitary for qml.SpecialUnitary. Compute angles with qml.math."
)
_WRAPPING_ADVICE = (
    "Wrap a template like this in a function layer(weights, wires) that cuts its arguments from the weights, "
    "and set layer.shape"
)


class Circuit:
    """`layer(weights, wires)` repeated after `encoder(features, wires)`, checked on the `examples` of input.

    A layer's `shape` attribute is that of its weights, or a function from the number of qubits to it.
    A layer that names the arguments `features` or `depth` gets those too.
    Code that takes features gets one sample at a time, unless its `batched` attribute is true.
    """

    def __init__(self, settings: Model, layer: Any, examples: NDArray[np.float64]) -> None:
        self.settings, self.examples = settings, examples
        self.wires = list(range(settings.qubits))
        self._layer = ansatz.built_in_layer(settings.kind, settings.layout) if layer is None else layer
        self._encoder = load_plugin("model.encoder", settings.encoder)
        if isinstance(self._encoder, str):
            self._encoder = ansatz.ENCODERS[self._encoder]
        self._asks_for = inspect.signature(self._layer).parameters
        self.shape = self._weight_shape()
        self.layer_size = math.prod(self.shape)
        self.example_parameters = np.random.default_rng(0).uniform(-3, 3, settings.layers * self.layer_size)
        self._check_repeatable("kind", lambda: self.layer(1, self.example_parameters, examples[0]))
        self._check_repeatable("encoder", lambda: self.encoding(examples[0]))

    @property
    def name(self) -> str:
        """How messages refer to the layer."""
        return f"model.kind = {plugin_name(self.settings.kind)}"

    def encoding(self, features: Any) -> Operations:
        """The encoder's operations for one sample, or for a batch if `broadcasts`."""
        return self._record("encoder", lambda: self._encoder(features, wires=self.wires), features)

    def layer(self, depth: int, parameters: Any, features: Any) -> Operations:
        """The operations of the layer at `depth`, from 1, given the whole model's flat parameters."""
        weights = parameters[(depth - 1) * self.layer_size : depth * self.layer_size].reshape(self.shape)
        offered = {"features": features, "depth": depth}
        extras = {name: value for name, value in offered.items() if name in self._asks_for}
        return self._record(
            "kind",
            lambda: self._layer(weights, wires=self.wires, **extras),
            extras.get("features"),
            traced=qml.math.requires_grad(parameters),
        )

    def states(self, operations: Operations) -> Any:
        """The exact states, shape (samples, amplitudes), that these operations make of |0…0⟩."""
        tape = qml.tape.QuantumScript(operations, [qml.state()])
        [state] = qml.execute([tape], qml.device("default.qubit", self.wires), "backprop")
        return qml.math.reshape(state, (-1, 2 ** len(self.wires))) + 0j

    def encoded(self, inputs: NDArray[np.float64]) -> NDArray[np.complex128]:
        """The encoder's state for each sample."""
        try:
            states = self.over_samples(lambda features: self.states(self.encoding(features)).T, inputs).T
        except InputError:
            raise
        except Exception as error:
            raise plugin_failure("model.encoder", self.settings.encoder, error) from error
        if not np.isfinite(states).all():
            name, bad = plugin_name(self.settings.encoder), inputs[~np.isfinite(states).all(axis=1)][0]
            raise InputError(f"model.encoder = {name} gives a state that is not finite for the features {bad}")
        return states

    def states_by_depth(self, start: Operations, parameters: Any, features: Any) -> list[Any]:
        """The exact states after each layer. Autograd can differentiate them."""
        found = []
        for depth in range(1, self.settings.layers + 1):
            found.append(self.states(start + self.layer(depth, parameters, features)))
            start = [qml.StatePrep(found[-1] if len(found[-1]) > 1 else found[-1][0], self.wires)]
        return found

    def over_samples(self, function: Callable[[Any], Any], inputs: NDArray[np.float64]) -> Any:
        """Apply a function that gives samples along its last axis, to all at once if the circuit allows."""
        if len(inputs) > 1 and self._broadcasts:
            return function(inputs)
        return qml.math.concatenate([function(row) for row in inputs], axis=-1)

    @cached_property
    def _broadcasts(self) -> bool:
        """Whether all code that reads features says that it takes batches, and a trial bears that out.

        A trial alone would not do: `features / features.max()` mixes samples, but passes if their peaks are equal.
        """
        readers = [self._encoder, *[self._layer] * ("features" in self._asks_for)]
        if not all(getattr(reader, "batched", _is_template(reader)) for reader in readers):
            return False
        agrees = self._batches_agree()
        if not agrees and any(hasattr(one, "batched") and one not in ansatz.ENCODERS.values() for one in readers):
            warnings.warn(
                f"model.encoder = {plugin_name(self.settings.encoder)} with {self.name} is marked `batched`, but a "
                "batch does not give what its samples give alone, so they are run one at a time",
                Notice,
                stacklevel=2,
            )
        return agrees

    def _batches_agree(self) -> bool:
        def final(features: Any) -> Any:
            return self.states_by_depth(self.encoding(features), self.example_parameters, features)[-1]

        alone = np.concatenate([final(row) for row in self.examples])
        try:
            with warnings.catch_warnings(action="ignore"):
                together = [final(self.examples[:count]) for count in (2, len(self.examples))]
        except Exception:
            return False
        return [len(batch) for batch in together] == [2, len(alone)] and all(
            np.allclose(batch, alone[: len(batch)], rtol=0, atol=1e-10) for batch in together
        )

    def costs(self) -> list[LayerCost]:
        """What each layer costs, counted on the gates that PennyLane's parameter-shift rule would run."""
        try:
            return [self._cost(depth) for depth in range(1, self.settings.layers + 1)]
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name} has a gate for which PennyLane finds no shift rule ({type(error).__name__}: {error}). "
                f"{GRADIENT_ADVICE}"
            ) from error

    def _cost(self, depth: int) -> LayerCost:
        gates = list(shiftable(self.layer(depth, qml.numpy.array(self.example_parameters), self.examples[0])))
        tape = qml.tape.QuantumScript(gates, [qml.probs(self.wires)])
        [tape], _ = qml.gradients.param_shift.expand_transform(tape)
        tape.trainable_params = qml.math.get_trainable_indices(tape.get_parameters(trainable_only=False))
        if not tape.trainable_params:
            raise InputError(f"{self.name}: no gate of layer {depth} depends on the weights")
        controls = [len(getattr(gate, "control_wires", ())) for gate in tape.operations]
        pairs = sum(2 ** (len(self.wires) - 1 - count) for count in controls)
        return LayerCost(self.layer_size, len(controls), pairs, len(qml.gradients.param_shift(tape)[0]))

    def _weight_shape(self) -> tuple[int, ...]:
        qubits = len(self.wires)
        owner = self._layer if hasattr(self._layer, "shape") else _unwrapped(self._layer)
        shape: Any = getattr(owner, "shape", (qubits, 3))
        template = inspect.isclass(owner) and _is_template(owner)
        advice = f". {_WRAPPING_ADVICE}" * template
        try:
            if template:
                shape = shape(1, qubits)
            elif callable(shape):
                shape = shape(qubits)
        except Exception as error:
            failure = plugin_failure("the shape of model.kind", self.settings.kind, error)
            raise InputError(f"{failure}{advice}") from error
        sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        if not sizes or not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise InputError(f"{self.name}: its shape must be whole numbers above 0, not {shape!r}{advice}")
        if math.prod(sizes) > limits.WEIGHTS_PER_LAYER:
            raise InputError(f"{self.name}: shape {sizes} is past the limit of {limits.WEIGHTS_PER_LAYER} weights")
        return sizes

    def _record(self, key: str, function: Callable[[], object], features: Any, *, traced: bool = False) -> Operations:
        """The operations that `function` applies. `features` are those that it is given, if any."""
        value = getattr(self.settings, key)
        try:
            with qml.queuing.AnnotatedQueue() as queue:
                function()
            batch_sizes = [getattr(operation, "batch_size", None) for operation in queue.queue]
        except Exception as error:
            hint = ""
            if traced:
                # The layer has already run on plain numbers.
                hint = " (to be differentiated, weights need qml.math: qml.math.sin, not np.sin or math.sin)"
            elif key == "kind" and isinstance(error, IndexError | ValueError):
                hint = f" (its weights have shape {self.shape}; its `shape` attribute sets that)"
            raise InputError(f"{plugin_failure(f'model.{key}', value, error)}{hint}") from error
        name = f"model.{key} = {plugin_name(value)}"
        if not queue.queue:
            raise InputError(f"{name} applies no gate; it should be a plain function that calls PennyLane gates")
        samples = None if features is None else len(features) if features.ndim > 1 else 1
        for operation, batch_size in zip(queue.queue, batch_sizes, strict=True):
            if not isinstance(operation, qml.operation.Operator) or operation.name.startswith("MidMeasure"):
                raise InputError(f"{name} measures {operation}; it should only apply gates")
            if isinstance(operation, qml.operation.Channel):
                raise InputError(
                    f"{name} applies the noise channel {operation.name}, but fidelity and entropy need pure states. "
                    'Take it out, and set model.depolarising with model.backend = "default.mixed"'
                )
            if batch_size not in (None, samples):
                raise InputError(f"{name}: {operation.name} is given an array where it takes one angle")
            if not set(operation.wires) <= set(self.wires):
                raise InputError(
                    f"{name} applies {operation.name} to wires {operation.wires.tolist()}, but "
                    f"model.qubits = {len(self.wires)} gives wires 0 to {self.wires[-1]}"
                )
        return queue.queue

    def _check_repeatable(self, key: str, record: Callable[[], Operations]) -> None:
        def observe() -> tuple[object, ...]:
            generators = random.getstate(), *(np.asarray(part).tobytes() for part in np.random.get_state())
            return *generators, qml.tape.QuantumScript(record()).hash

        if len({observe() for _ in range(8)}) > 1:
            raise InputError(
                f"model.{key} = {plugin_name(getattr(self.settings, key))} draws random numbers or changes "
                "from call to call, so a run could not be repeated. Seed a generator inside the function."
            )


def _unwrapped(code: Any) -> Any:
    return code.func if isinstance(code, partial) else code


def _is_template(code: Any) -> bool:
    code = _unwrapped(code)
    return inspect.isclass(code) and issubclass(code, qml.operation.Operator)
