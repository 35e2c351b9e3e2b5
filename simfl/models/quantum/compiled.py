"""The `compiled` backend: exact states and adjoint gradients from a gate table."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from simfl.models.interface import Batches, Client, Fit, Slope
from simfl.models.quantum import kernels
from simfl.models.quantum.backend import Measured, Task
from simfl.models.quantum.cost import LayerCost, check_memory
from simfl.models.quantum.encoded import STORE_BYTES, EncodedSamples
from simfl.models.quantum.gate_table import GateTable
from simfl.models.quantum.inputs import choose_encoder
from simfl.models.quantum.lanes import LANES
from simfl.models.quantum.simulator import Simulator
from simfl.models.quantum.table_cache import Arrays, cached_arrays

if TYPE_CHECKING:
    from simfl.models.quantum.circuit import Circuit


class CompiledBackend:
    """Imports PennyLane only for a user's code, or for a built-in circuit that is not in the cache."""

    def __init__(self, task: Task, layer: Any) -> None:
        self._task, circuit = task, cache(partial(_load_circuit, task, layer))
        settings, dataset, amplitudes = task.settings, task.dataset, 2**task.settings.qubits
        batch = min(task.batch_size, len(dataset.train.labels))
        states = 2 * (settings.layers + 3) * LANES + 3 * batch + len(dataset.class_names)
        check_memory(16 * amplitudes * states, f"The compiled backend at {settings.qubits} qubits")
        if layer is None and choose_encoder(settings).capacity:
            keys = settings.model_dump(include={"kind", "layout", "qubits", "layers", "encoder"})
            arrays = cached_arrays([keys, dataset.train.features.shape[1]], lambda: _compile(circuit()))
        else:
            arrays = _compile(circuit())
        self.costs = [LayerCost(*row) for row in arrays["costs"].tolist()]
        parameters = sum(cost.parameters for cost in self.costs)
        table, readout = _table(arrays, "layers"), task.readout.on_all(settings.qubits)
        self._simulator = cache(
            lambda depth: Simulator(table.first_layers(depth), settings.qubits, parameters, readout)
        )
        self._layers = self._simulator(settings.layers)
        self.samples_at_once = max(LANES, STORE_BYTES // (16 * amplitudes * settings.layers))
        # Not a method: a reference cycle would keep the states in memory long after a run of a sweep.
        self._encode = encode = partial(_encode, task, arrays, circuit)
        self._train = EncodedSamples(dataset.train.features, encode, amplitudes, batch)
        self._held_out = EncodedSamples(dataset.held_out.features, encode, amplitudes, LANES)

    def gradient(self, parameters: NDArray[np.float64], rows: NDArray[np.int64], client: Client) -> Slope:
        fit = self.train(parameters.copy(), Batches(rows, np.array([0, len(rows)])), 0.0, client)
        return Slope(fit, self._simulator(client.depth).work.gradient / len(rows))

    def readings(self, parameters: NDArray[np.float64], features: NDArray[np.float32]) -> NDArray[np.float64]:
        return self._layers.measure(parameters, self._encode(features), np.arange(len(features)), 0).readings

    def train(self, parameters: NDArray[np.float64], batches: Batches, learning_rate: float, client: Client) -> Fit:
        rows, bounds = batches
        layers, objective = self._simulator(client.depth), self._task.objectives[client.depth - 1]
        labels = self._task.dataset.train.labels
        if len(rows) <= self._train.capacity:
            calls = [batches]
        else:
            calls = [Batches(rows[begin:end], np.array([0, end - begin])) for begin, end in pairwise(bounds)]
        loss = right = 0.0
        for call in calls:
            more_loss, more_right = kernels.train(
                layers.table,
                layers.readout,
                objective.weights,
                objective.scale,
                layers.work,
                parameters,
                self._train.states,
                self._train.slots(call.rows),
                labels[call.rows],
                call.bounds,
                float(learning_rate),
            )
            loss, right = loss + more_loss, right + more_right
        samples = int(bounds[-1] - bounds[0])
        return Fit(loss / samples, right / samples)

    def measure(
        self, parameters: NDArray[np.float64], rows: NDArray[np.int64], kept: int, rng: np.random.Generator
    ) -> Measured:
        return self._layers.measure(parameters, self._held_out.states, self._held_out.slots(rows), kept)


def _load_circuit(task: Task, layer: Any) -> "Circuit":
    from simfl.models.quantum.circuit import Circuit

    return Circuit(task.settings, layer, task.examples())


def _compile(circuit: "Circuit") -> Arrays:
    from simfl.models.quantum.compiler import compile_encoder, compile_layers

    tables = {"layers": compile_layers(circuit)}
    if choose_encoder(circuit.settings).compiles:
        tables["encoder"] = compile_encoder(circuit)
    arrays: Arrays = {"costs": np.array(circuit.costs())}
    for name, table in tables.items():
        arrays |= {f"{name}.{key}": array for key, array in table._asdict().items()}
    return arrays


def _table(arrays: dict[str, Any], name: str) -> GateTable:
    return GateTable(*(arrays[f"{name}.{key}"] for key in GateTable._fields))


def _encode(
    task: Task, arrays: Arrays, circuit: Callable[[], "Circuit"], features: NDArray[np.float32]
) -> NDArray[np.complex128]:
    inputs, settings = task.inputs(features), task.settings
    encoder = choose_encoder(settings)
    if encoder.compiles:
        return Simulator(_table(arrays, "encoder"), settings.qubits, inputs.shape[1]).prepare(inputs)
    if encoder.gives_amplitudes:
        states = np.zeros((len(inputs), 2**settings.qubits), complex)
        states[:, :: states.shape[1] // inputs.shape[1]] = inputs
        return states
    return circuit().encoded(inputs)
