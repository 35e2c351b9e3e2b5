"""An encoder and a repeated layer, built in or a user's own, as PennyLane operations."""

import inspect
import math
import random
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray

from simfl import limits
from simfl.errors import InputError
from simfl.models.quantum import ansatz
from simfl.models.quantum.cost import LayerCost
from simfl.models.quantum.shift_rules import shiftable
from simfl.plugins import load_plugin, plugin_failure, plugin_name
from simfl.scenario.sections.model import Model

Operations = list[Any]


class Circuit:
    """`layer(weights, wires)` repeated after `encoder(features, wires)`, checked on the `examples` of input.

    A layer's `shape` attribute is that of its weights, or a function from the number of qubits to it.
    A layer that names the arguments `features` or `depth` gets those too.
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
        return self._record("encoder", lambda: self._encoder(features, wires=self.wires))

    def layer(self, depth: int, parameters: Any, features: Any) -> Operations:
        """The operations of the layer at `depth`, from 1, given the whole model's flat parameters."""
        weights = parameters[(depth - 1) * self.layer_size : depth * self.layer_size].reshape(self.shape)
        offered = {"features": features, "depth": depth}
        extras = {name: value for name, value in offered.items() if name in self._asks_for}
        return self._record("kind", lambda: self._layer(weights, wires=self.wires, **extras))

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
        """Whether a batch gives what its samples give one by one. Code that reads `features[0]` does not."""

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
        parameters, features = qml.numpy.array(self.example_parameters), self.examples[0]
        costs = []
        for depth in range(1, self.settings.layers + 1):
            gates = list(shiftable(self.layer(depth, parameters, features)))
            tape = qml.tape.QuantumScript(gates, [qml.probs(self.wires)])
            [tape], _ = qml.gradients.param_shift.expand_transform(tape)
            tape.trainable_params = qml.math.get_trainable_indices(tape.get_parameters(trainable_only=False))
            if not tape.trainable_params:
                raise InputError(f"{self.name}: no gate of layer {depth} depends on the weights")
            controls = [len(getattr(gate, "control_wires", ())) for gate in tape.operations]
            pairs = sum(2 ** (len(self.wires) - 1 - count) for count in controls)
            costs.append(LayerCost(self.layer_size, len(controls), pairs, len(qml.gradients.param_shift(tape)[0])))
        return costs

    def _weight_shape(self) -> tuple[int, ...]:
        qubits = len(self.wires)
        shape: Any = getattr(self._layer, "shape", (qubits, 3))
        try:
            if inspect.isclass(self._layer) and issubclass(self._layer, qml.operation.Operator):
                shape = shape(n_layers=1, n_wires=qubits)
            elif callable(shape):
                shape = shape(qubits)
        except Exception as error:
            raise plugin_failure("the shape of model.kind", self.settings.kind, error) from error
        sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        if not sizes or not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise InputError(f"{self.name}: its shape must be whole numbers above 0, not {shape!r}")
        if math.prod(sizes) > limits.WEIGHTS_PER_LAYER:
            raise InputError(f"{self.name}: shape {sizes} is past the limit of {limits.WEIGHTS_PER_LAYER} weights")
        return sizes

    def _record(self, key: str, function: Callable[[], object]) -> Operations:
        value = getattr(self.settings, key)
        try:
            with qml.queuing.AnnotatedQueue() as queue:
                function()
        except Exception as error:
            hint = f" (its weights have shape {self.shape}; its `shape` attribute sets that)" * (
                key == "kind" and isinstance(error, IndexError | ValueError)
            )
            raise InputError(f"{plugin_failure(f'model.{key}', value, error)}{hint}") from error
        name = f"model.{key} = {plugin_name(value)}"
        if not queue.queue:
            raise InputError(f"{name} applies no gate; it should be a plain function that calls PennyLane gates")
        for operation in queue.queue:
            if not isinstance(operation, qml.operation.Operator) or operation.name.startswith("MidMeasure"):
                raise InputError(f"{name} measures {operation}; it should only apply gates")
            if key == "kind" and not self._asks_for.get("features") and operation.batch_size is not None:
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
