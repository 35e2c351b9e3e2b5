"""The [model] and [qpu] tables."""

import math
from typing import Annotated, Any

from simfl import limits
from simfl.scenario.keys import Count, Fraction, NonNegative, OneOf, Positive, Section, When, key, when

CLASSICAL_KINDS = ("logistic", "mlp")
LEARNS = When("model.kind is not none", lambda scenario: scenario.model.kind != "none")
LAYERED = When("the model is a circuit or none", lambda scenario: scenario.model.kind not in CLASSICAL_KINDS)
CIRCUIT = When(
    "the model is a circuit", lambda scenario: scenario.model.kind not in (*CLASSICAL_KINDS, "none")
)
SLIMMABLE = When("model.kind is not qnn", lambda scenario: scenario.model.kind != "qnn")
ON_QPU = when("qpu.shot_time_s")


class Model(Section):
    """What is trained."""

    kind: Annotated[Any, OneOf("esqnn", "sqnn", "qnn", *CLASSICAL_KINDS, "none", plugin=True)] = key(
        "esqnn", "The model. A plug-in is a PennyLane layer or a torch module; `none` simulates timing only."
    )
    backend: str = key("compiled", "`compiled`, or the name of a PennyLane device.", CIRCUIT)
    qubits: Count = key(4, "Width of the circuit.", CIRCUIT, ge=2, le=limits.QUBITS)
    layers: Count = key(
        3, "Layers of the circuit, each coded and merged on its own.", LAYERED, le=limits.LAYERS
    )
    encoder: Annotated[Any, OneOf("angle", "amplitude", plugin=True)] = key(
        "amplitude", "How a sample becomes a state.", CIRCUIT
    )
    input_scale: Positive = key(
        2 * math.pi, "Radians per unit of input.", CIRCUIT, when("model.encoder", "angle")
    )
    logit_scale: Positive = key(8.0, "The factor a in the logits a·⟨Z⟩.", CIRCUIT)
    distillation: Annotated[str, OneOf("ipfd", "ipkd", "none")] = key(
        "ipfd",
        "What pulls each depth towards the full one: fidelity, KL divergence or nothing.",
        CIRCUIT,
        SLIMMABLE,
    )
    fidelity_weight: Fraction = key(
        0.01,
        "λ, the weight of the distillation term.",
        CIRCUIT,
        SLIMMABLE,
        when("model.distillation", "ipfd", "ipkd"),
    )
    shots: Count | None = key(None, "Shots per circuit; exact expectations if unset.", CIRCUIT)
    hidden: list[Count] = key(
        [200, 200], "Width of each hidden layer.", when("model.kind", "mlp"), min_length=1
    )
    parameters: Count = key(
        36,
        "Size of the model that a timing-only run stands for.",
        when("model.kind", "none"),
        le=limits.PARAMETERS,
    )
    operations_per_sample: Positive = key(
        10_000.0, "Arithmetic of the model that a timing-only run stands for.", when("model.kind", "none")
    )


class Qpu(Section):
    """A quantum processor on each device, which runs the parameter-shift circuits after the CPU's part."""

    shot_time_s: Positive | None = key(None, "Time for one shot of one circuit.", CIRCUIT)
    shots: Count | None = key(None, "Shots charged per circuit; `model.shots` if unset.", ON_QPU)
    power_w: NonNegative | None = key(None, "Power drawn while circuits run. Required with a QPU.", ON_QPU)
