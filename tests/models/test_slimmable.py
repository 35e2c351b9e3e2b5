import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

import simfl
from simfl.data.dataset import Dataset, Samples
from simfl.errors import InputError
from simfl.models.interface import Batches, Client
from simfl.models.slimmable import SlimmableNetwork

RNG = np.random.default_rng(0)
SAMPLES = Samples(RNG.random((30, 5), dtype=np.float32), RNG.integers(3, size=30))
DATASET = Dataset(SAMPLES, SAMPLES, ("a", "b", "c"))


def plain_logits(layers, rows):
    values = SAMPLES.features[rows]
    for weights, biases in layers:
        logits = values @ weights + biases
        values = logits.clip(min=0)
    return logits


@settings(max_examples=12, deadline=None)
@given(st.sampled_from([[4], [4, 8]]), st.integers(1, 3), st.sampled_from([0.0, 0.4, 1.0]), st.integers(1, 6))
def test_a_step_follows_finite_differences_of_the_separate_networks(hidden, depth, soft, size):
    model, rng = SlimmableNetwork(DATASET, hidden, [0.25, 0.5, 1], soft), np.random.default_rng(size)
    start, rows = rng.normal(0, 0.7, sum(model.layer_sizes)), rng.integers(30, size=size)
    truth, teacher = np.eye(3)[SAMPLES.labels[rows]], softmax(plain_logits(model.export(start, depth), rows), axis=1)
    targets = [(1 - soft) * truth + soft * teacher] * (depth - 1) + [truth]

    def loss(parameters):
        logs = [log_softmax(plain_logits(model.export(parameters, d + 1), rows), axis=1) for d in range(depth)]
        return -np.sum(np.multiply(targets, logs)) / depth / size

    gradient = [(loss(start + nudge) - loss(start - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(len(start))]
    client, parameters = Client(0, depth, rng), start.copy()
    slope, fit = (
        model.gradient(start, rows, client),
        model.train(parameters, Batches(rows, np.array([0, size])), 1, client),
    )
    np.testing.assert_allclose([slope.gradient, start - parameters], [gradient] * 2, atol=1e-6)
    assert not slope.gradient[sum(model.layer_sizes[:depth]) :].any()
    assert fit == slope.fit == model.loss(start, rows, client)
    assert fit.loss == pytest.approx(loss(start))


def test_the_first_layer_of_the_vector_is_the_whole_narrow_network():
    model = SlimmableNetwork(DATASET, [8, 4], [0.5, 1], 0.0)
    narrow, wide = 6 * 4 + 5 * 2 + 3 * 3, 6 * 8 + 9 * 4 + 5 * 3
    assert model.layer_sizes == (narrow, wide - narrow)
    assert model.operations_by_depth == (4 * 20 + 6 * (8 + 6), 4 * 40 + 6 * (8 + 6 + 32 + 12))
    parameters = model.initial_parameters(RNG)
    logits = model.logits(parameters, SAMPLES.features, 1)
    parameters[narrow:] = np.nan
    np.testing.assert_allclose(plain_logits(model.export(parameters, 1), slice(None)), logits, atol=1e-6)
    scores = model.evaluate(parameters, RNG, None)
    assert [(score.depth, score.accuracy >= 0) for score in scores] == [(1, True), (2, False)]


@pytest.mark.parametrize("widths", [[], [0.5], [1, 0.5], [0, 1], [0.5, 0.5, 1], [0.999, 1]])
def test_widths_that_do_not_nest_are_refused(widths):
    with pytest.raises(InputError, match=r"model\.widths"):
        simfl.run("default", {"model.kind": "mlp", "model.widths": widths})
