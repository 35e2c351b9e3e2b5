"""Modules as people write them, and the mistakes that they make."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simfl
from simfl.errors import InputError, Notice
from simfl.models.choice import build_model
from simfl.models.interface import Batches, Client
from simfl.scenario import read_scenario

torch = pytest.importorskip("torch")
nn, rng = torch.nn, np.random.default_rng


class Written(nn.Module):
    """A module from some layers and a function of them and the input."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, features):
        return self.function(features, *self.layers)


def convolution(channels, kind=nn.Conv2d):
    return nn.Sequential(kind(channels, 2, 3), nn.Flatten(), nn.LazyLinear(3))


def recurrent(kind, inputs, **options):
    return Written(lambda x, rnn, head: head(rnn(x)[0][:, -1]), kind(inputs, 4, **options), nn.Linear(4, 3))


@pytest.mark.parametrize(
    ("module", "shape", "arrange"),
    [
        (nn.Linear(20, 3), (1, 4, 5), lambda x: x.flatten(1)),
        (convolution(1), (1, 4, 5), lambda x: x),
        (convolution(1), (4, 5), lambda x: x[:, None]),
        (convolution(3), (3, 4, 5), lambda x: x),
        (convolution(3), (4, 5, 3), lambda x: x.permute(0, 3, 1, 2)),
        (convolution(1, nn.Conv1d), (7,), lambda x: x[:, None]),
        (convolution(3, nn.Conv1d), (7, 3), lambda x: x.transpose(1, 2)),
        (recurrent(nn.LSTM, 5, batch_first=True), (1, 4, 5), lambda x: x[:, 0]),
        (recurrent(nn.GRU, 1, batch_first=True), (7,), lambda x: x[..., None]),
    ],
)
@pytest.mark.filterwarnings("error::simfl.errors.Notice")
def test_samples_arrive_in_the_shape_that_the_module_takes(bind, module, shape, arrange):
    model = bind(module, shape)
    parameters, features = model.initial_parameters(rng(0)), model.dataset.train.features
    model.train(parameters, Batches(np.arange(40), np.array([0, 20, 40])), 0.1, Client(0, 1, rng(0)))
    wanted = model.export(parameters, 1)(arrange(torch.tensor(features).view(-1, *shape)))
    np.testing.assert_allclose(model.logits(parameters, features, 1), wanted.detach(), atol=1e-6)


@pytest.fixture
def words(tmp_path):
    """The label says whether the first token is odd, which scaling to [0, 1] would hide."""
    table = pd.DataFrame(rng(0).integers(30, size=(600, 3))).add_prefix("word")
    table.assign(label=table.word0 % 2).to_csv(tmp_path / "words.csv", index=False)
    return {
        "rounds": 6,
        "data": {"source": str(tmp_path / "words.csv"), "partition": "iid", "samples_per_device": "none"},
        "devices": {"count": 2},
        "training": {"learning_rate": 0.5, "epochs": 3},
        "cpu": {"policy": "max"},
        "radio": {"coding": "adaptive"},
        "server": {"aggregation": "sync"},
    }


def embedded(prepare, **options):
    layers = nn.Embedding(30, 8, **options), nn.Linear(24, 2)
    return Written(lambda x, table, head: head(table(prepare(x)).flatten(1)), *layers)


@pytest.mark.parametrize(
    "make",
    [
        lambda: embedded(lambda x: x, sparse=True),
        lambda: embedded(torch.Tensor.long),
        lambda: Written(lambda x, head: head(nn.functional.one_hot(x.long(), 30).flatten(1) * 1.0), nn.Linear(90, 2)),
    ],
)
def test_tokens_arrive_as_they_are(words, make):
    trace = simfl.run(words, {"model.kind": make})
    assert trace.evaluations.accuracy.iloc[-1] > 0.95
    assert trace.model().predict([[7, 2, 2], [12, 3, 3]]).tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_module_trains_as_its_original_does(bind):
    module, vectors = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3)), []
    for model in (bind(module, (1, 3, 3)), bind(torch.jit.script(module), (1, 3, 3))):
        vectors.append(parameters := model.initial_parameters(rng(0)))
        model.train(parameters, Batches(np.arange(40), np.array([0, 20, 40])), 0.1, Client(0, 1, rng(0)))
    np.testing.assert_allclose(*vectors, atol=1e-6)


@pytest.mark.parametrize(("example", "depths"), [("slimfl", 2), ("early_exits", 3)])
def test_the_layered_examples_learn_at_every_depth_with_devices_of_unequal_depths(example, depths):
    keys = {"rounds": 8, "data.classes": [0, 1, 2, 3], "devices.depth": [1, depths] * 5}
    if example == "early_exits":
        keys["model.kind.classes"] = 4
    trace = simfl.run(Path(__file__).parents[3] / f"models/{example}.toml", keys, workers=1)
    assert (trace.evaluations.accuracy.tail(depths) > 0.6).all()
    bits = trace.updates.groupby("device").bits.max()
    assert bits[0] < bits[1] == 32 * len(trace.model().parameters)


def test_an_embedding_of_positions_does_not_ask_for_tokens(bind):
    module = Written(lambda x, table, head: head(x + table(torch.arange(5))[:, 0]), nn.Embedding(5, 1), nn.Linear(5, 3))
    assert bind(module).dataset.train.features.dtype == np.float32


def test_tokens_beside_measurements_need_scaling_to_be_off(words):
    pd.read_csv(source := words["data"]["source"]).assign(word2=rng(1).random(600)).to_csv(source, index=False)
    with pytest.raises(InputError, match=r'data\.scaling = "none"'):
        simfl.run(words, {"model.kind": embedded(torch.Tensor.long)})
    trace = simfl.run(words, {"model.kind": lambda: embedded(torch.Tensor.long), "data.scaling": "none"})
    assert trace.evaluations.accuracy.iloc[-1] > 0.95


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(5, 10), r"returned \(2, 10\).*3 classes"),
        (nn.Linear(784, 3), r"RuntimeError.*\(samples, 5\)"),
        (nn.GRU(5, 3), r"returned tuple, whose entry 2 is \(1, 3\)"),
        (nn.Linear, "TypeError"),
        (lambda: 3, "returned int; it must return a torch"),
        (nn.Linear(5, 3).requires_grad_(False), "0 trainable"),
        (nn.Sequential(nn.Linear(5, 3), nn.Softmax(dim=1)), "remove the last Softmax"),
        (nn.Sequential(nn.Linear(5, 3), nn.Sigmoid(), nn.Flatten()), "remove the last Sigmoid"),
        (Written(lambda x, f: f(x).log_softmax(1).exp(), nn.Linear(5, 3)), "remove the last Softmax"),
        (Written(lambda x, f, g: [g(f(x)), f(x)], nn.Linear(5, 3), nn.Linear(3, 3)), "shallowest exit first"),
    ],
)
def test_a_module_that_does_not_fit(bind, module, message):
    with pytest.raises(InputError, match=f"model.kind.*{message}"):
        bind(module)


def test_an_error_is_reported_at_the_line_of_the_attempt_that_got_furthest(bind):
    def forward(images, first, second):
        hidden = first(images).flatten(1)
        return second(hidden)

    line = inspect.getsourcelines(forward)[1] + 2
    with pytest.raises(InputError, match=rf"test_modules.py, line {line}: .*2x12 and 99x3.*\(samples, 1, 4, 5\)"):
        bind(Written(forward, nn.Conv2d(1, 2, 3), nn.Linear(99, 3)), (1, 4, 5))


def test_a_layer_that_takes_the_batch_for_the_sequence_is_noticed(bind):
    with pytest.warns(Notice, match="batch_first"):
        bind(recurrent(nn.LSTM, 5), (4, 5))


@pytest.mark.parametrize("preset", ["default", "esqfl-tuned"])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"model.qubits": 4, "model.layers": 5, "model.soft_targets": 1},
        {"qpu.shot_time_s": 1e-3, "qpu.shots": 9, "qpu.power_w": 5},
    ],
)
def test_idle_keys_are_noticed_unless_a_preset_set_them(bind, preset, keys, recwarn):
    module = nn.Linear(5, 3)
    build_model(read_scenario(preset, {"model.kind": module, **keys}), bind(module).dataset)
    assert {str(warning.message).split()[0] for warning in recwarn if "no effect" in str(warning.message)} == set(keys)


def test_a_layer_that_cannot_be_counted_is_named_and_needs_cycles(bind):
    class Spectrum(nn.Module):
        def forward(self, features):
            return torch.fft.fft(features).abs()

    keys = {"model.kind": nn.Sequential(Spectrum(), nn.Linear(5, 3))}
    dataset = bind(nn.Linear(5, 3)).dataset
    with pytest.raises(InputError, match=r"0 \(Spectrum\).*devices\.cycles_per_sample"):
        build_model(read_scenario("default", keys), dataset)
    model = build_model(read_scenario("default", keys | {"devices.cycles_per_sample": 1e4}), dataset)
    assert model.layer_sizes == (18,)
