import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simfl.data.dataset import Dataset, Samples
from simfl.errors import InputError
from simfl.models.dense import DenseNetwork
from simfl.models.interface import Batches, Client

RNG = np.random.default_rng(0)
SAMPLES = Samples(RNG.random((600, 5), dtype=np.float32), RNG.integers(3, size=600))
DATASET = Dataset(SAMPLES, SAMPLES, ("a", "b", "c"))
CLIENT = Client(0, 1, RNG)


def plain_score(parameters, hidden, rows):
    values, rest, labels = SAMPLES.features[rows].astype(float), parameters, SAMPLES.labels[rows]
    for width in (*hidden, 3):
        size = values.shape[1] * width
        weights, biases, rest = rest[:size], rest[size : size + width], rest[size + width :]
        logits = values @ weights.reshape(-1, width) + biases
        values = logits.clip(min=0)
    losses = np.logaddexp.reduce(logits, axis=1) - logits[range(len(rows)), labels]
    return losses.mean(), (logits.argmax(1) == labels).mean()


@given(st.lists(st.integers(1, 6), max_size=3), st.integers(1, 9), st.sampled_from([np.float32, np.float64]))
def test_a_step_follows_finite_differences(hidden, size, precision):
    model, rng = DenseNetwork(DATASET, hidden), np.random.default_rng(size)
    start, rows = rng.normal(0, 0.7, model.layer_sizes), rng.integers(600, size=size)
    gradient = [
        (plain_score(start + nudge, hidden, rows)[0] - plain_score(start - nudge, hidden, rows)[0]) / 2e-6
        for nudge in 1e-6 * np.eye(len(start))
    ]
    parameters = start.astype(precision)
    fit = model.train(parameters, Batches(rows, np.array([0, size])), 0.5, CLIENT)
    tolerance = 1e-5 if precision is np.float32 else 1e-7
    np.testing.assert_allclose((start - parameters) / 0.5, gradient, atol=tolerance)
    assert fit[:2] == pytest.approx(plain_score(start, hidden, rows), abs=tolerance)
    slope = model.gradient(start.astype(precision), rows, CLIENT)
    np.testing.assert_allclose(slope.gradient, gradient, atol=tolerance)
    assert slope.fit == fit == model.loss(start.astype(precision), rows, CLIENT)


def test_one_call_equals_its_steps_and_weighs_a_short_batch_by_its_size():
    model = DenseNetwork(DATASET, [4])
    together = model.initial_parameters(RNG)
    apart, rows = together.copy(), np.arange(33)
    fit = model.train(together, Batches(rows, np.array([0, 32, 33])), 0.3, CLIENT)
    fits = [model.train(apart, Batches(rows, np.array(bounds)), 0.3, CLIENT) for bounds in ([0, 32], [32, 33])]
    np.testing.assert_array_equal(together, apart)
    assert fit == pytest.approx(np.average(fits, axis=0, weights=[32, 1]))


def test_a_layer_wide_enough_to_be_multiplied_in_slabs():
    model, rows = DenseNetwork(DATASET, [500, 300]), np.arange(30)
    parameters = model.initial_parameters(RNG)
    fit = model.train(parameters, Batches(rows, np.array([0, 30])), 0.0, CLIENT)
    assert fit[:2] == pytest.approx(plain_score(parameters, [500, 300], rows))


def test_evaluation_covers_every_sample():
    model = DenseNetwork(DATASET, [7])
    parameters = model.initial_parameters(RNG)
    [score] = model.evaluate(parameters, RNG, None)
    assert (score.loss, score.accuracy) == pytest.approx(plain_score(parameters, [7], np.arange(600)))


def test_a_large_evaluation_is_shared_out_and_put_back_in_order():
    model, tasks = DenseNetwork(DATASET, [800, 800]), []
    parameters = model.initial_parameters(RNG)

    def starmap(function, arguments):
        tasks.extend(arguments)
        return [function(model, *task) for task in arguments]

    [score] = model.evaluate(parameters, RNG, starmap)
    assert len(tasks) == 2
    assert (score.loss, score.accuracy) == pytest.approx(plain_score(parameters, [800, 800], np.arange(600)))
    assert (score.predictions == SAMPLES.labels).mean() == score.accuracy


@pytest.mark.filterwarnings("error")
def test_no_step_changes_nothing_and_a_huge_one_gives_nan():
    model, batches = DenseNetwork(DATASET, [7, 7]), Batches(np.arange(600), np.arange(0, 601, 30))
    start = model.initial_parameters(RNG)
    parameters = start.copy()
    model.train(parameters, batches, 0.0, CLIENT)
    np.testing.assert_array_equal(parameters, start)
    assert math.isnan(model.train(parameters, batches, 1e30, CLIENT).accuracy)
    assert math.isnan(model.evaluate(parameters, RNG, None)[0].accuracy)


def test_sizes():
    images = Samples(np.zeros((1, 784), dtype=np.float32), np.zeros(1, dtype=int))
    dataset = Dataset(images, images, tuple("0123456789"))
    assert DenseNetwork(dataset, [200, 200]).layer_sizes == (199_210,)  # As McMahan et al. count.
    assert DenseNetwork(dataset, []).operations_by_depth == (4 * 7840,)
    with pytest.raises(InputError, match="limit"):
        DenseNetwork(dataset, [10**6, 10**6])
