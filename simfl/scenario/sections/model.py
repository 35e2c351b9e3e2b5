"""The [model] and [qpu] tables."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator

from simfl import limits
from simfl.errors import suggest
from simfl.plugins import is_plugin
from simfl.scenario.keys import WHOLE, Count, Fraction, NonNegative, OneOf, Positive, Section, When, key, when

CIRCUIT_KINDS = ("esqnn", "sqnn", "qnn")
CLASSICAL_KINDS = ("logistic", "mlp")
LEARNS = When("model.kind is not none", lambda scenario: scenario.model.kind != "none")
LAYERED = When("the model is a circuit or none", lambda scenario: scenario.model.kind not in CLASSICAL_KINDS)
CIRCUIT = When("the model is a circuit", lambda scenario: scenario.model.kind not in (*CLASSICAL_KINDS, "none"))
SLIMMABLE = When("model.kind is not qnn", lambda scenario: scenario.model.kind != "qnn")
ON_QPU = when("qpu.shot_time_s")
ON_TORCH = When("the model is a torch module", lambda scenario: is_plugin(scenario.model.kind))
NESTED = When(
    "the model is an mlp of several model.widths, or a torch module with early exits",
    lambda scenario: ON_TORCH.holds(scenario) or (scenario.model.kind == "mlp" and len(scenario.model.widths) > 1),
)


def _rising_to_one(widths: list[float]) -> list[float]:
    if widths[-1:] != [1] or any(wider <= width for width, wider in pairwise([0, *widths])):
        raise ValueError("it must rise from above 0 and end at 1, as [0.5, 1] does")
    return widths


def _torch_device(name: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:[0-9]{1,3})?", name := name.strip().lower()):
        raise ValueError("it takes cpu, cuda, or cuda with a GPU's number, as in cuda:1")
    return name


class Model(Section):
    """What is trained."""

    kind: Annotated[Any, OneOf(*CIRCUIT_KINDS, *CLASSICAL_KINDS, "none", plugin=True)] = key(
        "esqnn", "The model. A plug-in is a PennyLane layer or a torch module; `none` simulates timing only."
    )
    layout: Annotated[str, OneOf("ring", "mesh")] = key(
        "mesh",
        "A layer: a controlled U3 from each qubit to the next, or a controlled RY from each to every other.",
        when("model.kind", "esqnn"),
    )
    backend: str = key("compiled", "`compiled`, or the name of a PennyLane device.", CIRCUIT)
    qubits: Count = key(4, "Width of the circuit.", CIRCUIT, ge=2, le=limits.QUBITS)
    layers: Count = key(3, "Layers of the circuit, each coded and merged on its own.", LAYERED, le=limits.LAYERS)
    encoder: Annotated[Any, OneOf("angle", "amplitude", plugin=True)] = key(
        "amplitude", "How a sample becomes a state.", CIRCUIT
    )
    input_scale: Positive = key(2 * math.pi, "Radians per unit of input.", CIRCUIT, when("model.encoder", "angle"))
    input_offset: float = key(
        0.1,
        "Subtracted from every feature. Vectors of positive numbers all point much the same way.",
        CIRCUIT,
        when("model.encoder", "amplitude"),
        ge=-100,
        le=100,
    )
    readout: Annotated[str, OneOf("z", "basis")] = key(
        "z", "Class c reads ⟨Z⟩ of qubit c, or the chance that the first qubits spell c in binary.", CIRCUIT
    )
    initial_angle: NonNegative = key(0.1, "Parameters start uniform between ± this.", CIRCUIT, le=1000)
    logit_scale: Positive = key(8.0, "The factor a in the logits a × reading.", CIRCUIT, le=1e6)
    distillation: Annotated[str, OneOf("ipfd", "ipkd", "none")] = key(
        "ipfd", "What pulls each depth towards the full one: fidelity, KL divergence or nothing.", CIRCUIT, SLIMMABLE
    )
    fidelity_weight: Fraction = key(
        0.01, "λ, the weight of the distillation term.", CIRCUIT, SLIMMABLE, when("model.distillation", "ipfd", "ipkd")
    )
    depth_weights: list[NonNegative] | None = key(
        None, "Each depth's weight in the loss; 1 if unset.", CIRCUIT, SLIMMABLE
    )
    scored_samples: Count | None = key(
        None, "Score on this many evenly spaced held-out samples, for slow devices; on all if unset.", CIRCUIT
    )
    entropy_samples: Annotated[int, WHOLE] = key(
        64, "Of the scored samples, how many the entropy is averaged over; 0 leaves it out.", CIRCUIT, ge=0
    )
    entropy_thresholds: list[NonNegative] | None = key(
        None,
        "Bits of entropy below which each depth counts as trainable; if unset, the mean for a random state.",
        CIRCUIT,
        When("model.entropy_samples is above 0", lambda scenario: scenario.model.entropy_samples > 0),
    )
    gradient: Annotated[str, OneOf("auto", "adjoint", "backprop", "parameter-shift")] = key(
        "auto", "How gradients are found; `auto` is the backend's fastest method.", CIRCUIT
    )
    shots: Count | None = key(None, "Shots per circuit; exact expectations if unset.", CIRCUIT, le=limits.SHOTS)
    depolarising: Fraction = key(
        0.0, "Chance of an X, Y or Z error on each qubit after each layer. It needs `default.mixed`.", CIRCUIT
    )
    hidden: list[Count] = key([200, 200], "Width of each hidden layer.", when("model.kind", "mlp"), min_length=1)
    widths: Annotated[list[Fraction], AfterValidator(_rising_to_one)] = key(
        [1.0],
        "Nested networks, as shares of each hidden layer, such as [0.5, 1]. Each adds a layer to the upload.",
        when("model.kind", "mlp"),
        max_length=limits.LAYERS,
    )
    soft_targets: Fraction = key(
        0.0,
        "The share of a shallower depth's target that is the deepest one's prediction, and not the label.",
        NESTED,
    )
    torch_device: Annotated[str, AfterValidator(_torch_device)] = key(
        "cpu", "Where a torch module is trained and scored: `cpu`, `cuda` or `cuda:1`.", ON_TORCH
    )
    parameters: Count = key(
        36, "Size of the model that a timing-only run stands for.", when("model.kind", "none"), le=limits.PARAMETERS
    )
    operations_per_sample: Positive = key(
        10_000.0, "Arithmetic of the model that a timing-only run stands for.", when("model.kind", "none")
    )


class Qpu(Section):
    """A quantum processor on each device, which runs the parameter-shift circuits after the CPU's part."""

    shot_time_s: Positive | None = key(None, "Time for one shot of one circuit.", CIRCUIT)
    shots: Count | None = key(None, "Shots charged per circuit; `model.shots` if unset.", ON_QPU)
    power_w: NonNegative | None = key(None, "Power drawn while circuits run. Required with a QPU.", ON_QPU)


def model_faults(scenario: Any) -> Iterator[str]:
    """Why the scenario's circuit cannot run, as far as that shows without data."""
    model = scenario.model
    if not CIRCUIT.holds(scenario):
        return
    # A plug-in may turn out to be a torch module, which has no readout.
    if model.kind in CIRCUIT_KINDS and scenario.data.classes:
        yield from readout_faults(model, len(scenario.data.classes))
    for name in ("depth_weights", "entropy_thresholds"):
        if (values := getattr(model, name)) is not None and len(values) != model.layers:
            yield f"model.{name} has {len(values)} entries, but model.layers is {model.layers}"
    if model.depth_weights and not any(model.depth_weights):
        yield "model.depth_weights are all 0, so nothing would be trained"
    yield from _backend_faults(model)


def readout_faults(model: Model, classes: int) -> Iterator[str]:
    """Why the readout cannot carry this many classes."""
    most = model.qubits if model.readout == "z" else 2**model.qubits
    if classes > most:
        basis = ', set model.readout = "basis"' if classes <= 2**model.qubits else ""
        yield (
            f"model.readout = {model.readout} carries {most} classes on {model.qubits} qubits, "
            f"but the data has {classes}. "
            f"Name fewer in data.classes{basis} or raise model.qubits."
        )


def _backend_faults(model: Model) -> Iterator[str]:
    if model.backend != "compiled":
        from importlib.metadata import entry_points

        devices = entry_points(group="pennylane.plugins").names
        if model.backend not in devices:
            yield (
                f"model.backend = {model.backend!r} is neither compiled nor an installed PennyLane device. "
                f"{suggest(model.backend, ['compiled', *devices])}"
            )
    if model.depolarising and model.backend.startswith(("compiled", "default.qubit", "lightning.")):
        yield 'model.depolarising needs a device with mixed states: set model.backend = "default.mixed"'
    use_a_device = 'needs a PennyLane device: set model.backend = "default.qubit"'
    if model.backend == "compiled" and model.shots:
        yield f"model.shots {use_a_device}"
    if model.backend == "compiled" and model.gradient not in ("auto", "adjoint"):
        yield f"model.gradient = {model.gradient} {use_a_device}"
    if model.shots and model.gradient in ("adjoint", "backprop"):
        yield f"model.gradient = {model.gradient} needs exact states; with model.shots, use parameter-shift"
