"""The arithmetic of a PennyLane `TorchLayer`, by the rule for built-in circuits, whichever device runs it."""

from typing import Any

import pennylane as qml

from simfl.models.quantum.cost import OPERATIONS_PER_PAIR


def circuit_operations(layer: Any, inputs: Any) -> float:
    """Count the operations to train the layer on a batch. Preparing the state from amplitudes is free."""
    samples = inputs.detach().reshape(-1, inputs.shape[-1])
    weights = {name: tensor.detach() for name, tensor in layer.qnode_weights.items()}
    tape = qml.tape.make_qscript(layer.qnode.func)(**{layer.input_arg: samples[:1]}, **weights)
    amplitudes = 2 ** len(layer.qnode.device.wires or tape.wires)
    pairs = sum(amplitudes / 2 ** (1 + controls) for controls in _controls(tape.operations))
    return float(len(samples) * (OPERATIONS_PER_PAIR * pairs + 6 * amplitudes * len(tape.measurements)))


def _controls(operations: Any) -> list[int]:
    """List the number of control qubits of each gate, once templates are taken apart."""
    found = []
    for gate in operations:
        controls = len(getattr(gate, "control_wires", ()))
        if isinstance(gate, qml.operation.StatePrepBase):
            continue
        if gate.has_decomposition and not (gate.has_matrix and len(gate.wires) - controls <= 2):
            found += _controls(gate.decomposition())
        else:
            found.append(controls)
    return found
