"""Any gate table, with the memory that the forward and backward passes need to run it."""

import math
from typing import NamedTuple

import numpy as np

from simfl.models.quantum.encoded import Encoded
from simfl.models.quantum.gate_table import GateTable
from simfl.models.quantum.kernels import factors, passes
from simfl.models.quantum.kernels.lane_maths import Complexes, Indices, Reals
from simfl.models.quantum.kernels.lanes import LANES, aligned_zeros
from simfl.models.quantum.kernels.passes import Memory, Plan
from simfl.models.quantum.kernels.stages import Channels
from simfl.models.quantum.shifts import Shifts

TAPE_BYTES = 2**26
NO_NOISE = Channels(np.zeros(0), np.zeros((0, 0, 3)))
_UNSHIFTED = Shifts(0, np.zeros((0, 2), np.int64), np.zeros(0), np.zeros(0))


class Job(NamedTuple):
    """A circuit with its weights and its noise, on some samples."""

    weights: Reals
    channels: Channels
    starts: Complexes
    slots: Indices
    inputs: Reals
    """Shape (block, column, lane)."""

    def part(self, begin: int, end: int) -> "Job":
        """Give the job of some of the samples. Both ends must be multiples of LANES."""
        return self._replace(slots=self.slots[begin:end], inputs=self.inputs[begin // LANES : end // LANES])


def job_of(weights: Reals, channels: Channels, samples: Encoded) -> Job:
    slots, columns = samples.slots, samples.inputs.shape[1]
    blocks = -(-len(slots) // LANES)
    filled = slots if len(slots) == blocks * LANES else np.resize(slots, blocks * LANES)
    inputs = samples.inputs.take(filled, axis=0).reshape(blocks, LANES, columns).transpose(0, 2, 1)
    return Job(weights, channels, samples.states, slots, np.ascontiguousarray(inputs))


def block_bytes(table: GateTable, layers: int, qubits: int, mixed: bool) -> int:
    """Give the memory that one block of samples takes. A simulator needs up to twice that."""
    states = 2 * (layers + 3 + len(table.wiring)) if mixed else layers + 4
    return (
        8 * LANES * (states * (4**qubits if mixed else 2 * 2**qubits) + 2 * len(table.offsets) + 8 * len(table.wiring))
    )


class Simulator:
    """It holds state vectors or, if `mixed`, density matrices. Samples lie along the last axis, padded to LANES."""

    def __init__(self, table: GateTable, layers: int, qubits: int, outcomes: Indices, mixed: bool, batch: int) -> None:
        self.table, self.mixed, self._outcomes = table, mixed, int(outcomes.max()) + 1
        self._bases = len(table.gate_bounds) - layers - 2
        blocks = max(1, min(-(-batch // LANES), TAPE_BYTES // block_bytes(table, layers, qubits, mixed)))
        self.capacity = blocks * LANES
        """The most samples that a taped pass takes."""
        self._state = state = (4**qubits,) if mixed else (2**qubits, 2)
        chains = 1 + mixed
        self.memory = Memory(
            states=aligned_zeros(blocks + 1, chains, layers + 2, *state),
            tape=aligned_zeros(blocks, chains, len(table.wiring) * mixed, *state),
            pulls=aligned_zeros(blocks, chains, *state),
            kinds=factors.classify(table),
            turns=aligned_zeros(blocks, 2 * len(table.offsets)),
            matrices=aligned_zeros(blocks, 4 * len(table.wiring) * mixed, 2),
            spares=aligned_zeros(2, *state),
            vector=aligned_zeros(2**qubits, 2),
            outcomes=outcomes,
        )
        self.no_finals = aligned_zeros(0, 0, 0, *state)

    def plan(self, first_read: int, depth: int, with_fidelity: bool, taped: bool = False) -> Plan:
        return Plan(depth, first_read, 2 if self.mixed and with_fidelity else 1, taped)

    def run(self, job: Job, plan: Plan, with_fidelity: bool, shifts: Shifts = _UNSHIFTED) -> tuple[Reals, Reals]:
        """Give chances (variant, depth, basis, outcome, sample) and fidelities (variant, side, depth, sample)."""
        variants, blocks = max(1, len(shifts.angles)), len(job.inputs)
        front = variants, plan.depth + 1 - plan.first_read, self._bases, self._outcomes
        sides = variants, with_fidelity * (1 + (shifts is not _UNSHIFTED)), plan.depth - 1
        chances, fidelities = np.zeros((*front, blocks, LANES)), np.zeros((*sides, blocks, LANES))
        self._forward(job, plan, shifts, chances, fidelities, self.no_finals)
        return chances.reshape(*front, blocks * LANES), fidelities.reshape(*sides, blocks * LANES)

    def finals(self, job: Job, plan: Plan, shifts: Shifts = _UNSHIFTED) -> Reals:
        """Give the states at the full depth as real numbers, with shape (chain, sample, variant, number)."""
        variants = max(1, len(shifts.angles))
        finals = np.empty((variants, plan.chains, len(job.inputs), *self._state, LANES))
        self._forward(job, plan, shifts, np.zeros((0,) * 6), np.zeros((0,) * 5), finals)
        by_block = finals.reshape(*finals.shape[:3], -1, LANES).transpose(1, 2, 4, 0, 3)
        return np.ascontiguousarray(
            by_block.reshape(plan.chains, -1, variants, math.prod(self._state))[:, : len(job.slots)]
        )

    def _forward(self, job: Job, plan: Plan, shifts: Shifts, *results: Reals) -> None:
        samples = job.starts, job.slots, job.inputs
        passes.forward(self.table, job.channels, self.memory, plan, job.weights, *samples, *shifts[:3], *results)

    def angle_slopes(self, job: Job, plan: Plan, chance_slopes: Reals, fidelity_slopes: Reals) -> Reals:
        """Follow the last taped run backwards, and give slopes with shape (block, factor, lane)."""
        blocks = len(job.inputs)
        found = np.zeros((blocks, len(self.table.offsets), LANES))
        slopes = np.ascontiguousarray(chance_slopes).reshape(*chance_slopes.shape[:-1], blocks, LANES)
        passes.backward(self.table, job.channels, self.memory, plan, slopes, fidelity_slopes, found)
        return found

    def start_slopes(self, job: Job, plan: Plan) -> Reals:
        """After `angle_slopes`, give the slopes by the amplitudes of the first states, which must be real."""
        pulls = np.moveaxis(self.memory.pulls[: len(job.inputs), : plan.chains].sum(axis=1), -1, 1)
        pulls = pulls.reshape(-1, *self._state)[: len(job.slots)]
        if not self.mixed:
            return 2 * pulls[..., 0]
        starts = job.starts[job.slots].real
        square = pulls.reshape(len(starts), starts.shape[1], -1)
        return np.einsum("sij,sj->si", square + square.swapaxes(1, 2), starts)

    def chain_rule(self, job: Job, angle_slopes: Reals) -> tuple[Reals, Reals]:
        """Give the slopes by the weights, and those by the inputs with shape (block, column, lane)."""
        if spare := -len(job.slots) % LANES:
            angle_slopes[-1, :, -spare:] = 0
        gradient, input_slopes = np.zeros(len(job.weights)), np.zeros(job.inputs.shape)
        factors.chain_rule(self.table, job.weights, job.inputs, angle_slopes, gradient, input_slopes)
        return gradient, input_slopes


def exact_states(simulator: Simulator, weights: Reals, samples: Encoded, layers: int) -> Complexes:
    """Give the state vectors after each layer, with shape (sample, layer, amplitude)."""
    job = job_of(weights, NO_NOISE, samples)
    by_depth = [simulator.finals(job, simulator.plan(depth, depth, False))[0] for depth in range(1, layers + 1)]
    return np.concatenate(by_depth, axis=1).view(complex)
