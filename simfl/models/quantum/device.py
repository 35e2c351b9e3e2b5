"""Any PennyLane device as a backend, with PennyLane's own gradients, shots and noise."""

import inspect
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from pennylane import numpy as autograd_numpy

from simfl.errors import InputError
from simfl.models.interface import Batches, Client, Fit, Slope
from simfl.models.quantum.backend import Measured, Task
from simfl.models.quantum.circuit import GRADIENT_ADVICE, Circuit, Operations
from simfl.models.quantum.cost import check_memory
from simfl.models.quantum.shift_rules import shiftable

CHUNK_BYTES = 2**26


class DeviceBackend:
    """Measures only what hardware can, except on `default.qubit` with backpropagation, which reads states."""

    def __init__(self, task: Task, layer: Any) -> None:
        self._task, self._layer, self._settings = task, layer, task.settings
        settings = task.settings
        self._circuit = Circuit(settings, layer, task.examples())
        self.costs = self._circuit.costs()
        backpropagates = settings.gradient in ("auto", "backprop") and not settings.shots
        backpropagates &= settings.backend in ("default.qubit", "default.mixed")
        self._reads_states = backpropagates and settings.backend == "default.qubit"

        self._mixed = settings.depolarising > 0 or "mixed" in settings.backend
        state_bytes = 16 * 2 ** (settings.qubits * (1 + self._mixed))
        # Backpropagation keeps the state after every gate of every circuit.
        gates = sum(cost.gates for cost in self.costs) * (1 if self._reads_states else 2 * settings.layers)
        batch = min(task.batch_size, len(task.dataset.train.labels))
        check_memory(
            state_bytes * batch * (4 + 2 * gates * backpropagates),
            f"model.backend = {settings.backend} at {settings.qubits} qubits",
        )
        self.samples_at_once = max(1, CHUNK_BYTES // state_bytes)
        with self._explained():
            self._seeded = "seed" in inspect.signature(type(qml.device(settings.backend, settings.qubits))).parameters

    def gradient(self, parameters: NDArray[np.float64], rows: NDArray[np.int64], client: Client) -> Slope:
        if not np.isfinite(parameters).all():
            return Slope(Fit(math.nan, math.nan), np.full(len(parameters), math.nan))
        if client.depth < self._settings.layers:
            task = self._task.with_settings(layers=client.depth)._replace(
                objectives=self._task.objectives[: client.depth]
            )
            return DeviceBackend(task, self._layer).gradient(parameters, rows, client)
        samples, objective, device = self._task.dataset.train, self._task.objective, self._device(client.rng)
        fits = []

        def loss(values: Any) -> Any:
            inputs, labels = self._task.inputs(samples.features[rows]), samples.labels[rows]
            readings, fidelities = self._observe(device, values, inputs, objective.needs_fidelity)
            mean = objective.loss(readings, fidelities, labels, autograd_numpy)
            right = qml.math.toarray(readings)[-1].argmax(axis=0) == labels
            fits.append(Fit(float(qml.math.toarray(mean)), right.mean()))
            return mean

        with self._explained():
            gradient = np.asarray(qml.grad(loss)(autograd_numpy.array(parameters)))
        return Slope(fits[0], gradient)

    def train(self, parameters: NDArray[np.float64], batches: Batches, learning_rate: float, client: Client) -> Fit:
        fits = []
        for begin, end in pairwise(batches.bounds):
            fit, gradient, _ = self.gradient(parameters, batches.rows[begin:end], client)
            parameters -= learning_rate * gradient
            fits.append(fit)
        return Fit(*np.average(fits, axis=0, weights=np.diff(batches.bounds)).tolist())

    def readings(self, parameters: NDArray[np.float64], features: NDArray[np.float32]) -> NDArray[np.float64]:
        device = self._device(np.random.default_rng(0))
        return np.asarray(self._observe(device, parameters, self._task.inputs(features), False)[0])

    def measure(
        self, parameters: NDArray[np.float64], rows: NDArray[np.int64], kept: int, rng: np.random.Generator
    ) -> Measured:
        circuit, inputs = self._circuit, self._task.inputs(self._task.dataset.held_out.features[rows])

        def states(features: Any) -> Any:
            return np.stack(circuit.states_by_depth(circuit.encoding(features), parameters, features)).swapaxes(1, 2)

        with self._explained():
            readings, fidelities = self._observe(self._device(rng), parameters, inputs, with_fidelity=True)
            exact = circuit.over_samples(states, inputs[:kept]) if kept else np.empty((0, 0, 0), complex)
        return Measured(np.asarray(readings), np.asarray(fidelities), np.moveaxis(exact, -1, 0))

    def check_gradient(self) -> None:
        """Refuse a layer that PennyLane differentiates wrongly, as it does the exponential of a sum.

        A random mix of all that the loss reads must keep its value while it is differentiated, and have the slope
        of a finite difference. Shots and other makers' devices are not exact, so a simulator stands in for them.
        """
        settings, circuit, rng = self._settings, self._circuit, np.random.default_rng(0)
        if settings.shots or not settings.backend.startswith(("default.qubit", "default.mixed", "lightning.")):
            simulator = "default.mixed" if self._mixed else "default.qubit"
            exact = self._task.with_settings(backend=simulator, shots=None, gradient="parameter-shift")
            DeviceBackend(exact, self._layer).check_gradient()
            return
        objective, device, seen = self._task.objective, self._device(rng), []
        mix = rng.normal(size=(len(objective.depths), len(self._task.dataset.class_names) + 1, 1))
        # Within ±1, where functions such as arcsin are defined.
        point = circuit.example_parameters / 3.1
        step = 1e-6 * rng.normal(size=len(point))

        def mixed(values: Any) -> Any:
            readings, fidelities = self._observe(device, values, circuit.examples[:1], objective.needs_fidelity)
            total = autograd_numpy.sum(mix[:, 1:] * readings) + autograd_numpy.sum(mix[:, 0] * fidelities)
            seen.append(float(qml.math.toarray(total)))
            return total

        with self._explained():
            plain = [mixed(point), (mixed(point + step) - mixed(point - step)) / 2e-6]
        with self._explained(f". {GRADIENT_ADVICE}"):
            slope = np.asarray(qml.grad(mixed)(autograd_numpy.array(point))) @ step / 1e-6
        if np.isfinite(plain).all() and not np.allclose([seen[-1], slope], plain, rtol=1e-4, atol=1e-6):
            raise InputError(
                f"{circuit.name} would be trained wrongly: differentiated on {settings.backend}, a test reading is "
                f"{seen[-1]:.6g} with slope {slope:.6g}, but it should be {plain[0]:.6g} with slope {plain[1]:.6g}. "
                f"{GRADIENT_ADVICE}"
            )

    def _device(self, rng: np.random.Generator) -> Any:
        options = {"seed": int(rng.integers(2**31))} if self._seeded and self._settings.shots else {}
        return qml.device(self._settings.backend, self._settings.qubits, **options)

    def _observe(self, device: Any, parameters: Any, inputs: Any, with_fidelity: bool) -> tuple[Any, Any]:
        """Readings and fidelities at the usable depths. Fidelities that are not wanted may be left at 1."""
        run = self._from_states if self._reads_states else partial(self._from_measurements, device, with_fidelity)
        both = self._circuit.over_samples(partial(run, parameters), inputs)
        return both[:, :-1], both[:, -1]

    def _from_states(self, parameters: Any, features: Any) -> Any:
        """Shape (depths, classes + 1, samples), where the extra row is the fidelity."""
        xp, circuit = autograd_numpy, self._circuit
        states = circuit.states_by_depth(circuit.encoding(features), parameters, features)
        readout, found = self._task.readout.on_all(self._settings.qubits), []
        for depth in self._task.objective.depths:
            state = states[depth - 1]
            overlap = xp.sum(xp.conj(states[-1]) * state, axis=1)[None]
            found.append(xp.concatenate([xp.dot(readout, _squared_modulus(state).T), _squared_modulus(overlap)]))
        return xp.stack(found)

    def _from_measurements(self, device: Any, with_fidelity: bool, parameters: Any, features: Any) -> Any:
        """The same, where the fidelity is the chance of |0…0⟩ after running l layers and undoing all L."""
        xp, circuit, settings = autograd_numpy, self._circuit, self._settings
        products, factors, constants = self._task.readout.as_z_products()
        observables = [qml.prod(*map(qml.Z, wires)) if wires[1:] else qml.Z(wires[0]) for wires in products]
        all_zero = qml.prod(*(qml.Projector([0], wire) for wire in circuit.wires))
        if settings.backend == "default.mixed" and not settings.depolarising and not settings.shots:
            # This device reads other observables through √probability, which has no derivative at zero.
            all_zero, *observables = (qml.Hermitian(one.matrix(), one.wires) for one in (all_zero, *observables))
        noise = [qml.DepolarizingChannel(settings.depolarising, wire) for wire in circuit.wires]
        noise *= settings.depolarising > 0

        def operations(values: Any, depth: int, undo: bool) -> Operations:
            layers = [
                list(shiftable(circuit.layer(number, values, features))) for number in range(1, settings.layers + 1)
            ]
            stages = layers[:depth] + [_inverse(layer) for layer in reversed(layers) if undo]
            body = [gate for stage in stages for gate in stage + noise]
            return circuit.encoding(features) + body + (_inverse(circuit.encoding(features)) if undo else [])

        @partial(qml.set_shots, shots=settings.shots)
        @qml.qnode(device, diff_method="best" if settings.gradient == "auto" else settings.gradient)
        def expectations(values: Any, *, depth: int, undo: bool) -> Any:
            with qml.QueuingManager.stop_recording():
                gates = operations(values, depth, undo)
            for gate in gates:
                qml.apply(gate)
            return tuple(map(qml.expval, [all_zero] if undo else observables))

        def run(depth: int, undo: bool) -> Any:
            return xp.stack([xp.reshape(value, -1) for value in expectations(parameters, depth=depth, undo=undo)])

        found = []
        for depth in self._task.objective.depths:
            readings = xp.dot(factors, run(depth, undo=False)) + constants
            measured = with_fidelity and depth < settings.layers
            found.append(xp.concatenate([readings, run(depth, True) if measured else np.ones((1, readings.shape[1]))]))
        return xp.stack(found)

    @contextmanager
    def _explained(self, advice: str = "") -> Iterator[None]:
        """What a device cannot do is a matter of the scenario, not a fault that needs a traceback."""
        try:
            # Autograd warns whenever it takes the gradient by a real angle out of complex amplitudes.
            with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
                yield
        except InputError:
            raise
        except Exception as error:
            settings = self._settings
            raise InputError(
                f"model.backend = {settings.backend} cannot run {self._circuit.name} with model.gradient = "
                f"{settings.gradient}: {type(error).__name__}: {error}{advice}"
            ) from error


def _inverse(operations: Operations) -> Operations:
    return [qml.adjoint(operation, lazy=False) for operation in reversed(operations)]


def _squared_modulus(z: Any) -> Any:
    # `abs` has no derivative at zero.
    return autograd_numpy.real(z) ** 2 + autograd_numpy.imag(z) ** 2
