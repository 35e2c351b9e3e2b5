"""The compiled backend against PennyLane's fastest configurations, on one core in float64.

    python benchmarks/quantum.py [CASE...]

Every peer first has to reach the same parameters as simfl. Neither side's compilation is timed.
"""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

# These must be set before any library starts its threads.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_ENABLE_X64": "1"}
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml

import simfl
from simfl.data import load_federated_data
from simfl.models.interface import Batches
from simfl.models.quantum import build_quantum_model
from simfl.models.quantum.ansatz import controlled_ring
from simfl.models.quantum.inputs import encoder_inputs
from simfl.scenario import read_scenario
from simfl.scenario.draws import Draws

BATCH, LAYERS, CLASSES, SCALE, STEP = 32, 3, 4, 2.0, 0.01
Trainer = Callable[[], Any]


def controlled_u3_ring(weights: Any, wires: range) -> None:
    """The eSQNN's layer. PennyLane runs a whole controlled U3 faster than its three factors."""
    for wire in wires:
        qml.ctrl(qml.U3(*weights[wire], wires=(wire + 1) % len(wires)), control=wire)


def stock_template(weights: Any, wires: range) -> None:
    qml.StronglyEntanglingLayers(weights[None], wires)


class Case(NamedTuple):
    """`devices` trainings of `steps` steps each. Without the fidelity term, Lightning can run it too."""

    title: str
    qubits: int
    layer: Callable[..., None]
    fidelity_weight: float
    devices: int
    steps: int


CASES = {
    "4": Case("eSQNN step, 4 qubits", 4, controlled_u3_ring, 0.01, 10, 40),
    "8": Case("eSQNN step, 8 qubits, labels only", 8, controlled_u3_ring, 0, 2, 4),
    "12": Case("eSQNN step, 12 qubits, labels only", 12, controlled_u3_ring, 0, 1, 2),
    "template": Case("StronglyEntanglingLayers step, 4 qubits, labels only", 4, stock_template, 0, 10, 40),
}


def best_seconds(work: Trainer) -> float:
    """The fastest of at least three calls, which together take a second or more."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def under_jax(case: Case, start: Any, inputs: Any, labels: Any) -> Trainer:
    """One forward pass for all depths, jitted, with scan over steps and vmap over devices."""
    wires = range(case.qubits)
    signs = 1.0 - 2 * ((np.arange(2**case.qubits)[:, None] >> (case.qubits - 1 - np.arange(CLASSES))) & 1)

    @qml.qnode(qml.device("default.qubit", wires), interface="jax", diff_method="backprop")
    def advance(state: Any, weights: Any) -> Any:
        qml.StatePrep(state, wires[: state.shape[1].bit_length() - 1], validate_norm=False)
        case.layer(weights, wires)
        return qml.state()

    def loss(parameters: Any, state: Any, truth: Any) -> Any:
        states, total = [], 0.0
        for weights in parameters.reshape(LAYERS, -1, 3):
            state = advance(state, weights)
            states.append(state)
            log_chances = jax.nn.log_softmax(SCALE * (state.real**2 + state.imag**2) @ signs)
            total -= (1 - case.fidelity_weight) * jnp.take_along_axis(log_chances, truth[:, None], 1).mean()
        for shallow in states[:-1] if case.fidelity_weight else ():
            overlap = jnp.sum(state.conj() * shallow, axis=1)
            total += case.fidelity_weight * (1 - overlap.real**2 - overlap.imag**2).mean()
        return total

    def descend(parameters: Any, batch: Any) -> Any:
        return parameters - STEP * jax.grad(loss)(parameters, *batch), None

    train = jax.jit(jax.vmap(lambda *batches: jax.lax.scan(descend, start, batches)[0]))
    data = jnp.asarray(inputs), jnp.asarray(labels)
    return lambda: train(*data).block_until_ready()


def on_lightning(case: Case, start: Any, inputs: Any, labels: Any) -> Trainer:
    """The first step only, by the adjoint method. It is fastest on single samples and simple gates."""
    wires, xp = range(case.qubits), qml.numpy
    layer = controlled_ring if case.layer is controlled_u3_ring else case.layer

    @qml.qnode(qml.device("lightning.qubit", wires), diff_method="adjoint")
    def readings(layers: Any, sample: Any) -> Any:
        qml.StatePrep(sample, wires[:4])
        for weights in layers:
            layer(weights, wires)
        return [qml.expval(qml.Z(wire)) for wire in range(CLASSES)]

    def loss(layers: Any) -> Any:
        total = 0.0
        for sample, label in zip(inputs[0, 0], labels[0, 0], strict=True):
            for depth in range(1, LAYERS + 1):
                logits = SCALE * xp.stack(readings(layers[:depth], sample))
                total += xp.log(xp.sum(xp.exp(logits))) - logits[label]
        return total / BATCH

    return lambda: start - STEP * qml.grad(loss)(xp.array(start.reshape(LAYERS, -1, 3))).ravel()


def compare(case: Case) -> Iterator[tuple[str, str, float, float]]:
    """Work, peer, and the seconds that simfl and the peer take."""
    keys = {"qubits": case.qubits, "encoder": "amplitude", "fidelity_weight": case.fidelity_weight}
    if case.layer is stock_template:
        keys["kind"] = stock_template
    scenario = read_scenario("esqfl", {"model": keys})
    dataset, rng = (
        load_federated_data(scenario.data, Draws(scenario.seed, scenario.devices.count)).dataset,
        np.random.default_rng(0),
    )
    model = build_quantum_model(scenario, dataset)
    start, rows = model.initial_parameters(rng), rng.integers(1280, size=(case.devices, case.steps, BATCH))

    def train(rows: Any = rows) -> Any:
        trained = np.tile(start, (len(rows), 1))
        for parameters, own in zip(trained, rows, strict=True):
            model.train(parameters, Batches(own.ravel(), np.arange(0, own.size + 1, BATCH)), STEP, rng)
        return trained

    inputs = encoder_inputs(dataset.train.features[rows.ravel()], scenario.model).reshape(*rows.shape, -1)
    problem, steps = (case, start, inputs, dataset.train.labels[rows]), case.devices * case.steps
    jitted = under_jax(*problem)
    np.testing.assert_allclose(jitted(), train(), rtol=0, atol=1e-10)
    ours = best_seconds(train) / steps
    yield case.title, "`default.qubit`, JAX jit, scan and vmap", ours, best_seconds(jitted) / steps
    if case.fidelity_weight:
        simfl.run("esqfl")
        whole, peer = (best_seconds(lambda: simfl.run("esqfl")), best_seconds(lambda: [jitted() for _ in range(100)]))
        yield 'A whole `simfl.run("esqfl")`', "The same, its 40,000 steps alone", whole, peer
    else:
        lightning = on_lightning(*problem)
        np.testing.assert_allclose(lightning(), train(rows[:1, :1])[0], rtol=0, atol=1e-10)
        yield case.title, "`lightning.qubit`, adjoint", ours, best_seconds(lightning)


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"


def main(names: list[str] | None = None) -> None:
    warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
    print("| Work | Peer | simfl | Peer's time | Times as fast |\n|---|---|---|---|---|")
    for name in names or CASES:
        for work, peer, ours, theirs in compare(CASES[name]):
            print(f"| {work} | {peer} | {duration(ours)} | {duration(theirs)} | {theirs / ours:,.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
