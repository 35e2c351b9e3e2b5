"""Merges worked by hand, on a stand-in model whose device d adds d + 1 to each of its two one-parameter layers."""

import numpy as np
import pytest

import simfl
from simfl.learning import federation
from simfl.learning.interface import Arrival
from simfl.learning.merging import staleness_weight
from simfl.models.interface import Fit, Score
from tests.runs import COMPRESSORS, LOGISTIC, RULES, run


class Adder:
    layer_sizes, operations_per_sample, circuits_per_sample = (1, 1), 1, 0

    def initial_parameters(self, rng):
        return np.zeros(2)

    def train(self, parameters, batches, learning_rate, rng):
        parameters += len(batches.rows) / 10 * learning_rate
        return Fit(1.0, 1.0)

    def evaluate(self, parameters, rng):
        return [Score(2, 1.0, 1.0)]


# Device 0 ends first and delivers both layers; device 1, with twice the data, delivers the first only.
PAIR = {
    "rounds": 1,
    "model.layers": 2,
    "cpu.policy": "max",
    "data.samples_per_device": [10, 20],
    "training": {"epochs": 1, "learning_rate": 1, "decay": 0},
    "devices": {"count": 2, "cycles_per_sample": 1e7},
    "radio": {"fading": "none", "snr_db": [20, 3], "power_split": [0.8, 0.2], "allocation": "equal"},
}


@pytest.fixture
def adder(monkeypatch):
    monkeypatch.setattr(federation, "build_model", lambda scenario, dataset: Adder())


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ({"aggregation": "sync"}, [(10 * 1 + 20 * 2) / 30, 1]),
        ({"aggregation": "sync", "learning_rate": 0.5}, [5 / 6, 0.5]),
        ({"aggregation": "sync", "normalise": "expected"}, [5 / 3, 1 / 3]),
        ({"aggregation": "sync", "sampling": lambda *view: [0, 0]}, [1, 1]),
        ({"aggregation": "sync", "optimizer": "adam"}, [0.01 * (1 / 6) / (1 / 6 + 0.001), 0.01 * 0.1 / 0.101]),
        ({"aggregation": "semi-async"}, [0.7 * 0.3 + 0.3 * 2, 0.3]),
        ({"aggregation": "semi-async", "sampling": lambda *view: [0, 0]}, [0.51, 0.51]),
        ({"aggregation": "async", "staleness": "polynomial", "staleness_a": 1}, [0.85 * 0.3 + 0.15 * 2, 0.3]),
        ({"aggregation": "buffered", "buffer": 2}, [1.5, 1]),
    ],
)
def test_one_round_of_each_rule(adder, server, expected):
    assert run(PAIR, {"server": server}).parameters == pytest.approx(expected)


def test_momentum_and_a_decaying_step_over_two_rounds(adder):
    changes = {"training": PAIR["training"] | {"decay": 1}, "rounds": 2, "server.aggregation": "sync"}
    assert run(PAIR, changes).parameters[1] == pytest.approx(1 + 0.5)
    assert run(PAIR, changes, {"server.optimizer": "momentum"}).parameters[1] == pytest.approx(1 + (0.9 + 0.5))


def merged(server, arrivals):
    learner = federation.Federation(simfl.read_scenario("default", PAIR | {"server": server}))
    for device, arrival in enumerate(arrivals):
        learner.download(device)
        learner.train(device, device, 0, 1)
        learner.receive(device, arrival)
    learner.merge()
    return learner.state()["model"]


def test_eq_20_divides_by_the_probability_and_the_whole_cohort(adder):
    arrivals = [Arrival(2, 1, 1, 0, [0.8, 0.5]), Arrival(0, 1, 1, 0, [0.8, 0.5])]
    assert merged({"aggregation": "sync", "normalise": "expected"}, arrivals) == pytest.approx([1 / 1.6, 1 / 1.0])


@pytest.mark.filterwarnings("ignore:radio.allocation")
def test_a_buffer_weighs_by_staleness(adder):
    server = {"aggregation": "buffered", "buffer": 2, "staleness": "polynomial"}
    assert merged(server, [Arrival(2, 10, 1, 0, []), Arrival(2, 20, 1, 3, [])]) == pytest.approx(2 / 1.5)


def test_scheme_one_counts_draws_and_not_data_size_again(adder):
    clear = {"radio": PAIR["radio"] | {"snr_db": 30}, "server": {"aggregation": "sync", "sampling": "weighted"}}
    trace = run(PAIR, clear, {"rounds": 30})
    assert trace.parameters == pytest.approx((trace.updates.draws * (trace.updates.device + 1)).sum() / 2)


def test_hinge_weight():
    server = simfl.read_scenario("default", {"server": {"aggregation": "async", "staleness": "hinge"}}).server
    assert [staleness_weight(server, staleness) for staleness in (0, 4, 6)] == [1, 1, 0.5]


@pytest.mark.parametrize("compressor", COMPRESSORS)
@pytest.mark.parametrize("rule", RULES)
def test_a_zero_step_never_changes_the_model(rule, compressor):
    chosen = {"server.aggregation": rule, "upload.compressor": compressor, "server.optimizer": "adam"}
    trace = run(chosen, {"cpu.policy": "max", "rounds": 3, "training": {"learning_rate": 0, "steps": 2}})
    assert len(trace.merges) and trace.evaluations.groupby("depth").loss.nunique().eq(1).all()


@pytest.mark.parametrize("rule", RULES)
def test_layers_that_never_decode_stay_as_they_were(rule):
    base = {"cpu.policy": "max", "rounds": 3, "server.aggregation": rule, "server.optimizer": "momentum"}
    deaf = run(base, {"radio.snr_db": -60})
    assert deaf.merges.empty and np.isfinite(deaf.parameters).all()
    assert "nothing was decoded" in simfl.analysis.summary(deaf).lower()
    first = run(
        base, {"radio": {"snr_db": 3, "fading": "none", "power_split": [0.9, 0.07, 0.03], "allocation": "equal"}}
    )
    assert (first.parameters[12:] == deaf.parameters[12:]).all()
    assert (first.parameters[:12] != deaf.parameters[:12]).any()


@pytest.mark.parametrize("rule", RULES)
def test_divergence_is_a_stated_end_with_no_result(rule):
    trace = run(LOGISTIC, {"model.kind": "mlp", "training.learning_rate": 1e12, "server.aggregation": rule})
    assert trace.runs.reason[0].startswith("diverged")
    assert trace.parameters is None and np.isfinite(trace.evaluations.loss).all()
    assert "diverged" in simfl.analysis.summary(trace).lower()


def test_a_run_stops_at_the_wanted_accuracy():
    accuracies = run(LOGISTIC, {"rounds": 200, "stop_accuracy": 0.5, "training.epochs": 10}).evaluations.accuracy
    assert accuracies.iloc[-1] >= 0.5 > accuracies.iloc[:-1].max()
