"""Shots, noise and parameter shift, as on hardware."""

import numpy as np
import pennylane as qml
import pytest

from simfl import InputError
from simfl.models.quantum.device import DeviceBackend
from tests.models.quantum.random_circuits import one_turn

TURN = {"kind": one_turn, "qubits": 2, "layers": 2}


@pytest.mark.parametrize("shots", [25, 400, 6400])
@pytest.mark.parametrize("backend", ["compiled", "default.qubit"])
def test_shot_noise_is_binomial_and_so_falls_as_the_root(bench, backend, shots):
    run = bench(features=np.zeros((300, 2), np.float32), backend=backend, shots=shots, **TURN)
    measured, fidelity = run.observe(np.array([1.0, 1.5])), np.cos(0.75) ** 2
    for values, mean, variance in (
        (measured.readings[0, 0], np.cos(1), np.sin(1) ** 2),
        (measured.fidelities[0], fidelity, fidelity * (1 - fidelity)),
    ):
        assert values.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / shots / 300))
        assert values.std() == pytest.approx(np.sqrt(variance / shots), rel=4 / np.sqrt(600))


@pytest.mark.parametrize("backend", ["compiled", "default.qubit", "lightning.qubit", "default.mixed"])
def test_sampled_gradients_follow_the_generator_and_approach_the_exact_one(bench, backend):
    keys = {"samples": 2, "fidelity_weight": 0.5, **TURN}
    run = bench(backend=backend, shots=10_000, **keys)
    first, other, again = (run.step(seed=seed)[1].tolist() for seed in (0, 1, 0))
    assert first == again != other
    assert first == pytest.approx(bench(**keys).step()[1], abs=0.04)


def test_depolarising_shrinks_a_reading_once_per_layer(bench):
    keys = {"features": np.zeros((2, 2), np.float32), "backend": "default.mixed", "depolarising": 0.15, **TURN}
    measured, shrink = bench(**keys).observe(np.array([0.3, 0.4])), 1 - 4 * 0.15 / 3
    assert measured.readings[:, 0, 0] == pytest.approx([shrink * np.cos(0.3), shrink**2 * np.cos(0.7)])
    # One layer is run and two are undone.
    assert measured.fidelities[0, 0] == pytest.approx((1 + shrink**3 * np.cos(0.4)) * (1 + shrink**3) / 4)
    shifted, backpropagated = (bench(**keys, gradient=name) for name in ("parameter-shift", "backprop"))
    assert shifted.step()[1] == pytest.approx(backpropagated.step()[1], abs=1e-9)
    assert shifted.step()[1] == pytest.approx(backpropagated.finite_differences(shifted.start), abs=1e-7)


def test_the_count_of_circuits_is_what_the_device_runs(bench, monkeypatch):
    device = qml.device("default.qubit", 2)
    monkeypatch.setattr(DeviceBackend, "_device", lambda *_: device)
    run = bench(1, qubits=2, layers=2, backend="default.qubit", gradient="parameter-shift")
    with qml.Tracker(device) as tracker:
        run.step()
    assert tracker.totals["simulations"] == run.circuits() == 17 + 33 + 49


def test_a_whole_controlled_u3_is_shifted_like_the_built_in_one(bench):
    def ring(weights, wires):
        for wire in wires:
            qml.ctrl(qml.U3(*weights[wire], 1 - wire), wire)

    keys = {"samples": 2, "qubits": 2, "layers": 2, "fidelity_weight": 0.5}
    built_in, shifted = (bench(**keys), bench(kind=ring, backend="default.qubit", gradient="parameter-shift", **keys))
    assert shifted.circuits() == built_in.circuits()
    assert shifted.step()[1] == pytest.approx(built_in.step()[1], abs=1e-9)


def test_a_method_that_the_device_lacks_is_an_input_error(bench):
    with pytest.raises(InputError, match=r"lightning.qubit cannot run .* model.gradient = backprop"):
        bench(backend="lightning.qubit", gradient="backprop", **TURN).step()
