"""Circuits as people publish them, each against the plain PennyLane program that it stands for."""

import functools

import numpy as np
import pennylane as qml
import pytest

import simfl
from simfl import InputError
from tests.models.quantum.random_circuits import one_turn

xp = qml.numpy
PLAIN = {"slimmable": False, "logit_scale": 1.0, "samples": 3}
pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")


def cross_entropy(logits, label):
    return xp.log(xp.sum(xp.exp(logits))) - logits[label]


def assert_is_the_program(run, logits_of, loss=cross_entropy):
    """`logits_of(parameters, features)` is the model in PennyLane. The exported QNode must be the same model too."""
    features = run.features.astype(float)

    def mean_loss(parameters):
        return sum(loss(logits_of(parameters, x), y) for x, y in zip(features, run.labels, strict=True)) / len(features)

    differentiate = qml.grad(mean_loss)
    fit, gradient = run.step()
    assert gradient == pytest.approx(differentiate(xp.array(run.start)), abs=1e-9)
    assert fit.loss == pytest.approx(differentiate.forward, abs=1e-9)
    depth, expected = run.scenario.model.layers, np.array(logits_of(run.start, features[0]))
    qnode, weights, head = run.model.export(run.start, depth)
    assert head(qnode(weights, features[0])) == pytest.approx(expected, abs=1e-9)
    assert run.model.logits(run.start, run.features, depth)[0] == pytest.approx(expected, abs=1e-9)


def readings(apply, *observables):
    node = qml.QNode(lambda: (apply(), [qml.expval(one) for one in observables])[1], qml.device("default.qubit"))
    return xp.stack(node())


def test_one_qubit_that_reuploads_with_no_encoder(bench):
    def layer(weights, wires, features):
        qml.Rot(*(weights[0] * features + weights[1]), wires[0])

    layer.shape = (2, 3)
    run = bench(features=3, kind=layer, qubits=1, encoder="none", readout="basis", **PLAIN)
    assert_is_the_program(
        run, lambda p, x: readings(lambda: [layer(w, [0], x) for w in p.reshape(3, 2, 3)], qml.Z(0), -qml.Z(0))
    )
    assert np.isnan(run.scores()[0].entropy_bits)


def feature_maps(weights, wires, features):
    qml.RY(weights[0] * qml.math.arcsin(features[0]) + features[1] ** 2, 0)
    qml.RX((weights[1] + 1) * (features[0] - 2) * features[1] - 1 / (3 + features[2]), 1)
    qml.IsingZZ((np.pi - features[0]) * (np.pi - features[2]), wires)
    qml.CRY(qml.math.sum(weights * qml.math.tanh(features)) / 2, wires)


feature_maps.shape = 3


def test_any_formula_of_the_features_may_meet_a_weight(bench):
    run = bench(features=3, kind=feature_maps, qubits=2, layers=2, encoder="none", **PLAIN)
    assert_is_the_program(
        run, lambda p, x: readings(lambda: [feature_maps(w, [0, 1], x) for w in p.reshape(2, 3)], qml.Z(0), qml.Z(1))
    )
    with pytest.raises(InputError, match=r"not finite from the features \[5"):
        run.model.logits(run.start, np.full((1, 3), 5.0), 2)


def convolve_and_pool(weights, wires, depth):
    wires = wires[:: 2 ** (depth - 1)]
    for pair, (kept, measured) in enumerate(zip(wires[::2], wires[1::2], strict=True)):
        qml.IsingXY(weights[pair, 0], [kept, measured])
        qml.cond(qml.measure(measured), qml.RY, qml.RX)(weights[pair, 1], kept)


convolve_and_pool.shape = lambda qubits, depth: (qubits // 2**depth, 2)


@pytest.mark.parametrize("backend", ["compiled", "default.qubit"])
def test_a_qcnn_with_measurements_and_layers_of_different_shapes(bench, backend):
    keys = {"kind": convolve_and_pool, "layers": 2, "input_scale": 2, "backend": backend}
    run = bench(readout=lambda wires: qml.X(0), **keys, **PLAIN)

    def program(parameters, features):
        qml.AngleEmbedding(2 * features, range(4), "Y")
        convolve_and_pool(parameters[:4].reshape(2, 2), range(4), 1)
        convolve_and_pool(parameters[4:].reshape(1, 2), range(4), 2)

    assert run.model.layer_sizes == (4, 2)
    assert_is_the_program(run, lambda p, x: readings(lambda: program(p, x), qml.X(0), -qml.X(0)))
    with pytest.raises(InputError, match=r"reads X on wire 1, which .* has measured"):
        bench(readout=lambda wires: qml.X(1), **keys)


OBSERVABLES = [
    qml.X(0) @ qml.Y(2) + 0.3 * qml.Z(1) + 0.2 * qml.I(0),
    qml.Y(0) - qml.Z(2) @ qml.Z(0),
    qml.Projector([1], 2),
]


def square_loss(logits, labels):
    return qml.math.sum((logits - np.eye(3)[labels]) ** 2, axis=-1)


@pytest.mark.parametrize("how", [{}, {"gradient": "parameter-shift"}, {"backend": "default.qubit"}], ids=str)
def test_own_observables_and_loss_with_a_trained_scale_and_bias(bench, how):
    keys = {"kind": qml.BasicEntanglerLayers, "qubits": 3, "layers": 2, "train_scale": True, "train_bias": True}
    run = bench(features=3, classes=3, readout=lambda wires: OBSERVABLES, loss=square_loss, **keys, **how, **PLAIN)
    assert (run.model.layer_sizes, run.start[:6].tolist()) == ((9, 3), [1, 1, 1, 0, 0, 0])
    run.start[:6] += np.arange(6) / 7

    def program(weights, features):
        qml.AngleEmbedding(2 * np.pi * features, range(3), "Y")
        qml.BasicEntanglerLayers(weights.reshape(2, 3), range(3))

    assert_is_the_program(
        run, lambda p, x: p[:3] * readings(lambda: program(p[6:], x), *OBSERVABLES) + p[3:6], square_loss
    )


@pytest.mark.parametrize(
    "template",
    [qml.StronglyEntanglingLayers, qml.RandomLayers, functools.partial(qml.StronglyEntanglingLayers, ranges=[3, 1, 3])],
)
def test_a_template_is_the_one_that_pennylane_defines_for_that_many_layers(bench, template):
    run = bench(classes=4, kind=template, **PLAIN)
    shape = run.model.export(run.start, 3).weights.shape

    def program(weights, features):
        qml.AngleEmbedding(2 * np.pi * features, range(4), "Y")
        template(weights.reshape(shape), range(4))

    assert_is_the_program(run, lambda p, x: readings(lambda: program(p, x), *map(qml.Z, range(4))))
    shallow = run.step(depth=2)[1].reshape(3, -1)
    assert [abs(layer).max() > 0 for layer in shallow] == [True, True, False]


ENCODERS = {
    "angle": lambda x: qml.AngleEmbedding(2 * np.pi * x, range(2), "Y"),
    "amplitude": lambda x: qml.StatePrep(x / xp.sqrt(xp.sum(x**2)), 0),
    "own": lambda x, wires=range(2): (qml.RX(x[0] * x[1], 0), qml.RY(qml.math.sin(x[1]), 1)),
}


@pytest.mark.parametrize(
    ("encoder", "how"),
    [
        *((name, {}) for name in ENCODERS),
        ("own", {"gradient": "parameter-shift"}),
        ("angle", {"backend": "default.qubit"}),
    ],
    ids=str,
)
def test_dense_layers_before_and_after(bench, encoder, how):
    keys = {"kind": qml.BasicEntanglerLayers, "qubits": 2, "layers": 2, "slimmable": False, "samples": 3}
    named = ENCODERS["own"] if encoder == "own" else encoder
    run = bench(classes=3, before=[3, 2], after=[4], encoder=named, **keys, **how)
    run.start += np.random.default_rng(0).normal(0, 0.2, len(run.start))

    def dense(parameters, values):
        matrix = parameters.reshape(-1, len(values) + 1)
        return xp.dot(matrix[:, :-1], values) + matrix[:, -1]

    def logits(p, x):
        x = xp.tanh(dense(p[15:23], xp.tanh(dense(p[:15], x))))
        circuit = lambda: (ENCODERS[encoder](x), qml.BasicEntanglerLayers(p[50:].reshape(2, 2), range(2)))  # noqa: E731
        return dense(p[35:50], xp.tanh(dense(p[23:35], readings(circuit, qml.Z(0), qml.Z(1)))))

    assert run.model.layer_sizes == (52, 2)
    assert_is_the_program(run, logits)


def test_a_hybrid_is_charged_for_its_dense_layers_and_for_shifting_its_encoder(bench):
    keys = {"features": 2, "kind": one_turn, "qubits": 2, "layers": 1}
    bare, hybrid = bench(**keys), bench(before=[2], after=[], **keys)
    assert (bare.circuits(), hybrid.circuits()) == (1 + 2, 1 + 2 + 4)
    encoder, before, after = 2 * 2 * 84, 4 * 4, 6 * 4
    assert hybrid.model.operations_by_depth[0] - bare.model.operations_by_depth[0] == encoder + before + after


@pytest.mark.parametrize("keys", [{}, {"kind": "qnn"}, {"depolarising": 0.1, "train_bias": True}], ids=str)
def test_a_shallow_device_trains_the_shallower_model(bench, keys):
    deep, shallow = (bench(qubits=2, layers=layers, **keys) for layers in (3, 2))
    size = len(shallow.start)
    (fit, gradient), (expected_fit, expected) = deep.step(depth=2), shallow.step(deep.start[:size])
    assert fit == pytest.approx(expected_fit)
    assert gradient == pytest.approx([*expected, *np.zeros(6)], abs=1e-14)
    assert deep.model.operations_by_depth[:2] == shallow.model.operations_by_depth


@pytest.mark.parametrize("how", [{}, {"backend": "default.qubit"}, {"shots": 10**7}, {"depolarising": 1e-9}], ids=str)
def test_the_metric_is_pennylanes(bench, how):
    keys = {"kind": feature_maps, "qubits": 2, "layers": 3, "encoder": "none", "train_bias": True}
    run, expected = bench(2, 3, **keys, **how), np.diag([1.0] * 2 + [0] * 9)

    @qml.qnode(qml.device("default.qubit"))
    def state(weights, features):
        for own in weights.reshape(2, 3):
            feature_maps(own, [0, 1], features)
        return qml.expval(qml.Z(0))

    for features in run.features.astype(float):
        expected[2:8, 2:8] += qml.adjoint_metric_tensor(state)(xp.array(run.start[2:8]), features) / 2
    metric = run.model.metric(run.start, run.rows, run.client(depth=2))[0]
    assert metric == pytest.approx(expected, abs=1e-3 if "shots" in how else 1e-7)
    assert np.linalg.eigvalsh(metric).min() > -1e-12


def test_the_variance_of_the_gradient_is_over_samples_and_weights(bench):
    run = bench(4, qubits=2, layers=2, gradient_samples=4, depolarising=0.1)
    alone = bench(4, qubits=2, layers=2, slimmable=False, depolarising=0.1)
    for depth, score in enumerate(run.scores(), 1):
        slopes = [alone.model.gradient(run.start, row, alone.client(depth=depth)).gradient for row in run.rows[:, None]]
        assert score.gradient_variance == pytest.approx(np.var(np.array(slopes)[:, : 6 * depth]))
    assert np.isnan(alone.scores()[0].gradient_variance)


@pytest.mark.filterwarnings("ignore:.*are reduced")
@pytest.mark.parametrize("noisy", [False, True])
def test_an_exported_qnode_scores_what_the_trace_says(tmp_path, chip_file, noisy):
    rng, labels = np.random.default_rng(0), np.arange(52) % 2
    samples = rng.normal(labels[:, None], 1, (52, 10)) * 50
    np.savez(tmp_path / "train.npz", x=samples[:40], y=labels[:40])
    np.savez(tmp_path / "test.npz", x=samples[40:], y=labels[40:])
    data = {"source": str(tmp_path / "train.npz"), "test_source": str(tmp_path / "test.npz"), "samples_per_device": 20}
    keys = {"rounds": 2, "devices.count": 2, "data": data, "cpu.policy": "max", "model.gradient_samples": 4}
    keys["model"] = {"qubits": 2, "layers": 2, "encoder": "angle", "input_scale": 3, "train_bias": True}
    if noisy:
        keys |= {"qpu.calibration": [chip_file(), chip_file(t1=1, t2=1)], "model.scoring_device": 1}
    simfl.run("default", keys, out=tmp_path / "run")
    trace = simfl.load(tmp_path / "run")
    model = trace.model()
    for row in trace.evaluations.tail(2).itertuples():
        qnode, weights, head = model.export(row.depth)
        logits = np.array([head(qnode(weights, features)) for features in model.prepare(samples[40:])])
        assert np.mean(logits.argmax(axis=1) == labels[40:]) == row.accuracy
        assert np.mean(list(map(cross_entropy, logits, labels[40:]))) == pytest.approx(row.loss, abs=1e-6)
        assert row.gradient_variance > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"encoder": "none"}, "needs a layer with an argument `features`"),
        ({"before": [9]}, "ends in 9 outputs, but the angle encoder holds 8"),
        ({"before": [1], "encoder": "amplitude"}, "same state for every sample"),
        ({"readout": lambda wires: [qml.Z(0)] * 3}, "gives 3 observables, but the data has 2 classes"),
        ({"readout": lambda wires: qml.Z(2)}, r"measures wires \[2\]"),
        ({"readout": lambda wires: qml.expval(qml.Z(0))}, "must return observables"),
        ({"readout": lambda wires: qml.S(0)}, "not a sum of Pauli words with real factors"),
        ({"readout": lambda wires: qml.I(0)}, "measures no qubit"),
        ({"loss": lambda logits, labels: logits}, "one number, or one for each sample"),
        ({"loss": lambda logits, labels: np.exp(logits[:, 0])}, "cannot be differentiated.*pennylane.numpy"),
        ({"loss": lambda logits, labels: 1.0 * labels}, "cannot be differentiated"),
        ({"loss": lambda logits: 0}, "model.loss .* raised TypeError"),
    ],
)
def test_refusals(bench, keys, message):
    with pytest.raises(InputError, match=message):
        bench(qubits=2, layers=1, **keys)
