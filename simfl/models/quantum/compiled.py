"""The `compiled` backend, which runs a gate table with numba kernels."""

from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np

from simfl.models.quantum import metric, shots
from simfl.models.quantum.backend import Observed, PullBack, Request, Task, Trainer, Values
from simfl.models.quantum.cost import LayerCost, check_memory
from simfl.models.quantum.descent import Descent
from simfl.models.quantum.encoded import STORE_BYTES, Encoded
from simfl.models.quantum.fused_simulator import FusedSimulator
from simfl.models.quantum.gate_table import GateTable
from simfl.models.quantum.inputs import choose_encoder
from simfl.models.quantum.kernels.lane_maths import Complexes, Indices
from simfl.models.quantum.kernels.lanes import LANES
from simfl.models.quantum.kernels.stages import Channels
from simfl.models.quantum.noise import NOISELESS, Noise, Schedule
from simfl.models.quantum.objective import Objective
from simfl.models.quantum.processors import Processor
from simfl.models.quantum.readout import confuse
from simfl.models.quantum.shifts import Shifts, shift_variants
from simfl.models.quantum.simulator import NO_NOISE, Job, Simulator, block_bytes, exact_states, job_of
from simfl.models.quantum.table_cache import cached_arrays
from simfl.models.quantum.table_inputs import TableInputs

_WORKING_BYTES = 2**26
_REMEMBERED = 128
_CACHED_BY = {"kind", "layout", "qubits", "layers", "encoder"}


class CompiledBackend:
    """See `Backend`. It imports PennyLane only for a user's code, or for a circuit that is not in the cache."""

    def __init__(self, task: Task) -> None:
        self._task, settings, processors = task, task.settings, task.processors
        qubits, layers, self._hybrid = settings.qubits, settings.layers, bool(settings.before)
        self._values = task.readout.values.reshape(len(task.readout.values), -1)
        states = 2 * (layers + 3) * LANES + 3 * task.batch_size + len(self._values)
        check_memory(16 * 2**qubits * states, f"The compiled backend at {qubits} qubits")

        arrays, formulas = _compile(task)
        self._table = table = _table(arrays, "circuit")
        self.schedule = [arrays[f"schedule.{depth}"] for depth in range(layers * processors.gate_noise)]
        if processors.mixed:
            check_memory(
                2 * block_bytes(table, layers, qubits, True), f"Noise on {qubits} qubits, as density matrices,"
            )
        self._variants = shift_variants(table, layers, self._hybrid)
        costs = zip(arrays["costs"].tolist(), self._variants, strict=True)
        self.costs = [LayerCost(*row)._replace(shifts=len(shifts.angles)) for row, shifts in costs]
        self.samples_at_once = max(LANES, STORE_BYTES // (16 * 2**qubits * layers * len(task.readout.bases)))
        self._inputs = TableInputs(task.width, formulas, self._hybrid or (table.term_inputs >= 0).any())
        self._encoder_table = _table(arrays, "encoder") if "encoder.wiring" in arrays else None
        self._plain = task.readout.only_z and not self._inputs.used

        # None of these refers to the backend: a cycle would keep its memory long after a run of a sweep.
        weights, readout = sum(cost.parameters for cost in self.costs), task.readout
        self._fused = cache(lambda depth: FusedSimulator(table, depth, qubits, weights, readout.on_all(qubits)))
        simulator = cache(
            lambda mixed: Simulator(table, layers, qubits, readout.outcomes(qubits), mixed, task.batch_size)
        )
        channels = lru_cache(_REMEMBERED)(partial(_channels, table, arrays["tallies"], self.schedule, layers, qubits))

        @lru_cache(_REMEMBERED)
        def descent(objective: Objective, noise: Noise) -> Descent:
            values = readout.misread(noise.misreads()).values
            return Descent(simulator(noise.mixes), channels(noise), values, objective, weights)

        self._simulator, self._channels, self._descent = simulator, channels, descent

    def encode(self, inputs: Values) -> Encoded:
        settings, slots = self._task.settings, np.arange(len(inputs))
        amplitudes = choose_encoder(settings).gives_amplitudes
        if self._encoder_table is not None:
            states = FusedSimulator(self._encoder_table, 1, settings.qubits, inputs.shape[1]).prepare(inputs)
        elif amplitudes or self._hybrid or settings.encoder == "none":
            states, leading = np.zeros((len(inputs), 2**settings.qubits), complex), inputs.shape[1] if amplitudes else 1
            states[:, :: states.shape[1] // leading] = inputs if amplitudes else 1
        else:
            states = self._task.circuit().encoded(inputs)
        return Encoded(np.ascontiguousarray(states), self._inputs.columns(inputs), slots)

    def trainer(self, objective: Objective, processor: Processor) -> Trainer | None:
        if processor.shifts:
            return None
        if self._plain and processor.noise == NOISELESS:
            return self._fused(objective.depths[-1])
        return self._descent(objective, processor.noise)

    def states(self, weights: Values, samples: Encoded) -> Complexes:
        layers = self._task.settings.layers
        if self._plain:
            return self._fused(layers).measure(weights, samples, True)[2]
        return exact_states(self._simulator(False), weights, samples, layers)

    def observe(self, weights: Values, samples: Encoded, request: Request) -> Observed:
        if self._plain and request.processor.noise == NOISELESS and not request.processor.shots:
            readings, fidelities, _ = self._fused(request.depths[-1]).measure(weights, samples, False)
            return Observed(readings[request.depths[0] - 1 :], fidelities[request.depths[0] - 1 :])
        return self._observe(*self._prepare(weights, samples, request), request, False)

    def _prepare(self, weights: Values, samples: Encoded, request: Request) -> tuple[Simulator, Job]:
        channels = self._channels(request.processor.noise)
        return self._simulator(channels is not NO_NOISE), job_of(weights, channels, samples)

    def _observe(self, simulator: Simulator, job: Job, request: Request, taped: bool) -> Observed:
        depths, count = request.depths, len(job.slots)
        plan = simulator.plan(depths[0], depths[-1], request.with_fidelity, taped)
        chances, overlaps = simulator.run(job, plan, request.with_fidelity)
        shares = shots.measured(chances[0, ..., :count], request)
        fidelities = np.ones((len(depths), count))
        if request.with_fidelity:
            fidelities[:-1] = shots.estimated(overlaps[0, 0, depths[0] - 1 :, :count], request)
        return Observed(self._values @ shares.reshape(len(depths), -1, count), fidelities)

    def differentiate(self, weights: Values, samples: Encoded, request: Request) -> tuple[Observed, PullBack]:
        simulator, job = self._prepare(weights, samples, request)
        taped = len(job.slots) <= simulator.capacity and not request.processor.shifts
        return self._observe(simulator, job, request, taped), partial(self._pull_back, simulator, job, request, taped)

    def _pull_back(
        self, simulator: Simulator, job: Job, request: Request, taped: bool, reading_slopes: Values, by_fidelity: Values
    ) -> tuple[Values, Values | None]:
        """Unless the whole batch is on the tape, it is run again in parts that fit in memory."""
        depths, count, size = request.depths, len(job.slots), simulator.capacity
        slopes = self._values.T @ reading_slopes
        if count % LANES:
            slopes = np.concatenate([slopes, np.zeros((*slopes.shape[:-1], -count % LANES))], axis=-1)
        slopes = slopes.reshape(len(depths), *self._task.readout.values.shape[1:], -1)
        if request.processor.shifts:
            size = _samples_within(8 * slopes[..., 0].size * max(cost.shifts for cost in self.costs))
        else:
            slopes = confuse(slopes, request.processor.noise.misreads(), backwards=True)
        plan = simulator.plan(depths[0], depths[-1], request.with_fidelity, taped=True)
        by_angle, by_start = [], []
        for begin in range(0, count, size):
            part, own = (
                (job, slopes) if count <= size else (job.part(begin, begin + size), slopes[..., begin : begin + size])
            )
            if request.processor.shifts:
                by_angle.append(shots.shifted_slopes(simulator, part, request, self._variants, (own, by_fidelity)))
                continue
            if not taped:
                simulator.run(part, plan, False)
            by_angle.append(simulator.angle_slopes(part, plan, own, by_fidelity))
            if self._hybrid and choose_encoder(self._task.settings).gives_amplitudes:
                by_start.append(simulator.start_slopes(part, plan))
        gradient, by_column = simulator.chain_rule(job, by_angle[0] if count <= size else np.concatenate(by_angle))
        if not self._hybrid:
            return gradient, None
        columns, by_column = (np.concatenate(array.swapaxes(1, 2))[:count] for array in (job.inputs, by_column))
        by_input = self._inputs.pull_back(columns, by_column)
        if by_start:
            by_input = by_input + np.concatenate(by_start)[:, :: job.starts.shape[1] // self._task.width]
        return gradient, by_input

    @cached_property
    def _state_variants(self) -> list[Shifts]:
        return shift_variants(self._table, self._task.settings.layers, False, of_states=True)

    def metric(self, weights: Values, samples: Encoded, request: Request) -> Values:
        simulator, job = self._prepare(weights, samples, request)
        exact, variants = not (simulator.mixed or request.processor.shots), sum(cost.shifts for cost in self.costs)
        numbers = 2 * 2 ** (self._task.settings.qubits * (1 + simulator.mixed)) + len(weights) + variants * (not exact)
        check_memory(24 * LANES * variants * numbers, "The metric of the natural gradient")
        size = _samples_within(24 * variants * numbers)
        parts = [job.part(begin, begin + size) for begin in range(0, len(job.slots), size)]
        if exact:
            return np.sum(
                [metric.exact_metric(simulator, one, request.depths[-1], self._state_variants) for one in parts], 0
            )
        return metric.without_negatives(
            np.sum([metric.measured_metric(simulator, one, request, self._variants) for one in parts], 0)
        )


def _samples_within(bytes_each: int) -> int:
    return LANES * max(1, _WORKING_BYTES // (LANES * bytes_each))


def _compile(task: Task) -> tuple[dict[str, Any], list[Any]]:
    """Give the arrays of `compile_circuit`, from the cache if the circuit is built in, and its formulas of features."""

    def build() -> tuple[dict[str, Any], list[Any]]:
        from simfl.models.quantum.compiler import compile_circuit

        return compile_circuit(task.circuit(), task.readout)

    if not task.built_in:
        return build()
    settings = task.settings
    keys = [settings.model_dump(include=_CACHED_BY), task.width, bool(settings.before), task.processors.gate_noise]
    return cached_arrays(keys, lambda: build()[0]), []


def _table(arrays: dict[str, Any], name: str) -> GateTable:
    return GateTable(*(arrays[f"{name}.{key}"] for key in GateTable._fields))


def _channels(
    table: GateTable, tallies: Indices, schedule: Schedule, layers: int, qubits: int, noise: Noise
) -> Channels:
    if not noise.mixes:
        return NO_NOISE
    gates = zip(np.bitwise_count(table.wiring[:, 1]).tolist(), tallies.tolist(), strict=True)
    kept = np.array([noise.kept_by_gates(wires, *tally) if any(tally) else 1.0 for wires, tally in gates])
    relaxations = np.tile([0.0, 0.0, 1.0], (len(table.gate_bounds) - 1, qubits, 1))
    flip = 2 * noise.depolarising / 3
    for layer in range(layers):
        energy, phase = noise.dampings(schedule[layer] if schedule else np.zeros((0, 3), np.int64), qubits)
        coherence = (1 - 2 * flip) * np.sqrt((1 - energy) * (1 - phase))
        relaxations[layer + 1] = np.transpose([flip * (1 - energy), flip + (1 - flip) * energy, coherence])
    return Channels(kept, relaxations)
