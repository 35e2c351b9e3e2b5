"""Random layers on three qubits, for Hypothesis to draw."""

import pennylane as qml
from hypothesis import strategies as st

# Each with its numbers of angles and of wires.
GATES = [
    *[(gate, 1, 1) for gate in (qml.RX, qml.RY, qml.RZ, qml.PhaseShift, qml.U1)],
    *[(gate, 0, 1) for gate in (qml.H, qml.S, qml.T, qml.SX, qml.Y)],
    *[(gate, 0, 2) for gate in (qml.CNOT, qml.CZ, qml.CY, qml.CH, qml.SWAP, qml.ISWAP)],
    *[(gate, 1, 2) for gate in (qml.CRX, qml.CRY, qml.CRZ, qml.ControlledPhaseShift, qml.CPhaseShift01)],
    *[(gate, 1, 2) for gate in (qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.IsingXY, qml.SingleExcitation)],
    (qml.CPhaseShift10, 1, 2),
    (qml.U2, 2, 1),
    (qml.U3, 3, 1),
    (qml.Rot, 3, 1),
    (qml.CRot, 3, 2),
    (qml.Toffoli, 0, 3),
    (qml.CSWAP, 0, 3),
    (qml.MultiRZ, 1, 3),
    (lambda angle, wires: qml.PauliRot(angle, "XY", wires), 1, 2),
    (lambda *angles, wires: qml.ctrl(qml.U3(*angles, wires[0]), wires[1]), 3, 2),
    (lambda angle, wires: qml.ctrl(qml.RY(angle, wires[0]), wires[1:], [0, 1]), 1, 3),
    (lambda *angles, wires: qml.adjoint(qml.ctrl(qml.U3(*angles, wires[0]), wires[1])), 3, 2),
    (lambda angle, wires: qml.evolve(0.5 * qml.X(wires[0]) @ qml.Y(wires[1]), angle), 1, 2),
]
angles = st.tuples(st.integers(0, 2), st.sampled_from([1.0, -1.0, 0.5, 2.5]), st.sampled_from([0.0, 0.7]))
gates = st.tuples(st.sampled_from(GATES), st.permutations(range(3)), st.tuples(angles, angles, angles))


def layer_of(drawn):
    def layer(weights, wires):
        for index in wires:
            qml.RY(weights[index], index)
        for (gate, count, width), order, sums in drawn:
            gate(*(scale * weights[i] + offset for i, scale, offset in sums[:count]), wires=order[:width])

    layer.shape = 3
    return layer


def one_turn(weights, wires):
    qml.RY(weights[0], wires[0])


one_turn.shape = 1
