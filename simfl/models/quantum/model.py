"""A circuit as a `Model`: its size and cost, its first parameters, and its scores by depth."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Dataset
from simfl.errors import InputError
from simfl.models.interface import Batches, Client, Fit, Model, Parameters, Score, Slope, Starmap
from simfl.models.quantum import cost
from simfl.models.quantum.backend import Backend, NotCompilable, Task
from simfl.models.quantum.entanglement import entropy_bits, random_state_entropy_bits
from simfl.models.quantum.inputs import fit_to_encoder, notice_lost_level
from simfl.models.quantum.objective import Objective
from simfl.models.quantum.readout import build_readout
from simfl.plugins import load_plugin
from simfl.scenario import Scenario
from simfl.scenario.sections.model import CIRCUIT_KINDS, readout_faults


def build_quantum_model(scenario: Scenario, dataset: Dataset, layer: Any = None) -> Model:
    """The scenario's circuit on its backend. `layer` is the plug-in in `model.kind`, if already loaded."""
    settings, classes = scenario.model, len(dataset.class_names)
    for fault in readout_faults(settings, classes):
        raise InputError(fault)
    if layer is None and settings.kind not in CIRCUIT_KINDS:
        layer = load_plugin("model.kind", settings.kind)
    notice_lost_level(scenario.data.source, settings)
    dataset, readout = fit_to_encoder(dataset, settings), build_readout(settings, classes)
    objectives = [Objective(settings, depth) for depth in range(1, settings.layers + 1)]
    task = Task(settings, dataset, readout, objectives, scenario.training.batch_size)
    circuit_s = (scenario.qpu.shots or settings.shots or 0) * (scenario.qpu.shot_time_s or 0.0)
    return QuantumModel(task, (_compiled if settings.backend == "compiled" else _on_device)(task, layer), circuit_s)


def _compiled(task: Task, layer: Any) -> Backend:
    """A refusal points to a device only if that can train the layer."""
    from simfl.models.quantum.compiled import CompiledBackend

    try:
        return CompiledBackend(task, layer)
    except NotCompilable as refusal:
        try:
            _on_device(task.with_settings(backend="default.qubit"), layer)
        except InputError as error:
            raise InputError(f"{refusal}. Nor can a PennyLane device train it: {error}") from error
        raise InputError(f'{refusal}. Set model.backend = "default.qubit" to run it as it is.') from refusal


def _on_device(task: Task, layer: Any) -> Backend:
    from simfl.models.quantum.device import DeviceBackend

    backend = DeviceBackend(task, layer)
    if layer is not None:
        backend.check_gradient()
    return backend


class QuantumModel(Model):
    """See `Model`."""

    def __init__(self, task: Task, backend: Backend, circuit_s: float) -> None:
        self._task, self._backend = task, backend
        settings, classes = task.settings, len(task.dataset.class_names)
        self.layer_sizes = tuple(layer.parameters for layer in backend.costs)
        by_depth = [(backend.costs[: objective.depths[-1]], objective) for objective in task.objectives]
        self.operations_by_depth = tuple(cost.operations_per_sample(*one, settings.qubits, classes) for one in by_depth)
        self.circuits_per_sample = cost.circuits_per_sample(backend.costs, task.objective)
        self._gradient_s = circuit_s * np.array([cost.circuits_per_sample(*one) for one in by_depth])
        self._loss_s = circuit_s * np.array(
            [len(one.depths) + one.needs_fidelity * (one.depths[-1] - 1) for one in task.objectives]
        )
        self._shape = (sum(self.layer_sizes),)
        thresholds = settings.entropy_thresholds or [random_state_entropy_bits(settings.qubits)] * settings.layers
        self._thresholds = np.array(thresholds)[task.objective.depths[0] - 1 :]

        # The samples whose entropy is taken come first.
        scored = _evenly_spaced(len(task.dataset.held_out.labels), settings.scored_samples)
        first = _evenly_spaced(len(scored), settings.entropy_samples)
        self._kept, self._order = len(first), np.concatenate([scored[first], np.delete(scored, first)])
        self._labels = task.dataset.held_out.labels[self._order]

    def initial_parameters(self, rng: np.random.Generator) -> Parameters:
        reach = self._task.settings.initial_angle
        return rng.uniform(-reach, reach, self._shape)

    def train(self, parameters: Parameters, batches: Batches, learning_rate: float, client: Client) -> Fit:
        fit = self._backend.train(self._checked(parameters), batches, learning_rate, client)
        return fit._replace(qpu_s=len(batches.rows) * self._gradient_s.item(client.depth - 1))

    def gradient(self, parameters: Parameters, rows: NDArray[np.int64], client: Client) -> Slope:
        fit, gradient, _ = self._backend.gradient(self._checked(parameters), rows, client)
        return Slope(fit._replace(qpu_s=len(rows) * self._gradient_s.item(client.depth - 1)), gradient)

    def loss(self, parameters: Parameters, rows: NDArray[np.int64], client: Client) -> Fit:
        fit = self.gradient(parameters, rows, client).fit
        return fit._replace(qpu_s=len(rows) * self._loss_s.item(client.depth - 1))

    def qpu_s_per_sample(self, optimizer: str, depths: NDArray[np.int64]) -> NDArray[np.float64] | float:
        return (2 * self._loss_s if optimizer == "spsa" else self._gradient_s)[depths - 1]

    def logits(self, parameters: Parameters, features: NDArray[Any], depth: int) -> NDArray[np.floating]:
        readings = self._backend.readings(self._checked(parameters), features)
        return self._task.objective.scale * readings[depth - 1 - self._task.settings.layers].T

    def evaluate(self, parameters: Parameters, rng: np.random.Generator, starmap: Starmap) -> list[Score]:
        objective, qubits = self._task.objective, self._task.settings.qubits
        if not np.isfinite(self._checked(parameters)).all():
            return [Score(depth, math.nan, math.nan) for depth in objective.depths]
        usable, size = slice(-len(objective.depths), None), self._backend.samples_at_once
        sums, entropy = np.zeros((4, len(objective.depths))), np.zeros(len(objective.depths))
        predictions = np.full((len(objective.depths), len(self._task.dataset.held_out.labels)), -1)
        for start in range(0, len(self._order), size):
            rows, labels = self._order[start : start + size], self._labels[start : start + size]
            measured = self._backend.measure(self._checked(parameters), rows, max(0, self._kept - start), rng)
            readings, fidelities = measured.readings[usable], measured.fidelities[usable]
            log_chances = objective.log_chances(readings)
            predictions[:, rows] = guesses = readings.argmax(axis=1)
            sums += [
                np.count_nonzero(guesses == labels, axis=1),
                len(rows) * objective.cross_entropy(log_chances, labels),
                fidelities.sum(axis=1),
                len(rows) * objective.distillation_loss(log_chances, fidelities),
            ]
            if len(measured.states):
                entropy += entropy_bits(measured.states[:, usable], qubits).sum(axis=0) / self._kept
        accuracy, loss, fidelity, distillation = sums / len(self._order)
        trainable = np.cumprod(entropy < self._thresholds, dtype=float)
        if not self._kept:
            entropy[:] = trainable[:] = math.nan
        columns = np.array([accuracy, loss, fidelity, entropy, distillation, trainable]).T.tolist()
        scores = zip(objective.depths, columns, predictions, strict=True)
        return [Score(depth, *values)._replace(predictions=guesses) for depth, values, guesses in scores]

    def _checked(self, parameters: Any) -> Any:
        # The kernels check no index.
        if parameters.shape != self._shape:
            raise ValueError(f"this model has {self._shape[0]} parameters, not {parameters.shape}")
        return parameters


def _evenly_spaced(count: int, most: int | None) -> NDArray[np.int64]:
    """Up to `most` of `count` rows. The first few would not do, as a file may be sorted by class."""
    return np.linspace(0, count - 1, count if most is None else min(most, count)).round().astype(np.int64)
