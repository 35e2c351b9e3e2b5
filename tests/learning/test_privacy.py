import math

import numpy as np
import pytest

import simfl
from tests.learning.bowls import Driver
from tests.runs import LOGISTIC, run

pytest.importorskip("dp_accounting")

NOISY = {"privacy.clip": 0.5, "privacy.noise_multiplier": 4.0}


def exact_epsilon(multiplier, merges):
    """Solve Balle and Wang's equation for the Gaussian mechanism."""
    from scipy import optimize, stats

    mu, cdf = math.sqrt(merges) / multiplier, stats.norm.cdf
    return optimize.brentq(lambda e: cdf(mu / 2 - e / mu) - math.exp(e) * cdf(-mu / 2 - e / mu) - 1e-5, 0, 100)


def epsilon(driver):
    return driver.learner.evaluate(0)[0]["epsilon"]


def test_an_update_is_clipped_whole_and_a_short_one_is_left():
    assert Driver([[3, 4], [0.1, 0.2]], {"privacy.clip": 1.0}).round() == pytest.approx([0.35, 0.5])


def test_the_noise_covers_the_weightiest_device():
    driver = Driver(np.zeros((2, 20_000)), NOISY)
    assert epsilon(driver) == 0
    assert driver.round({0: {"weight": 1}, 1: {"weight": 3}}).std() == pytest.approx(4 * 0.5 * 3 / 4, rel=0.02)
    for _ in range(8):
        driver.round({0: {}})
    assert epsilon(driver) == pytest.approx(exact_epsilon(4, 8 + 1 / 9))


def test_epsilon_equals_opacus():
    analysis = pytest.importorskip("opacus.accountants.analysis.gdp")
    trace = run(LOGISTIC, NOISY, {"server.aggregation": "sync", "radio.fading": "none"})
    expected = [analysis.eps_from_mu(mu=math.sqrt(rounds) / 4, delta=1e-5) for rounds in range(1, 6)]
    assert trace.evaluations.epsilon.tolist() == pytest.approx([0, *expected])


def sampled(keys=(), spoilt=()):
    """Run 100 rounds of 2 devices in 200, in which device 0 happens to be picked every time."""
    driver = Driver(np.zeros((200, 2)), NOISY, {"server.cohort": 2}, dict(keys))
    for device in range(1, 101):
        driver.round({0: {}, device: dict(spoilt) if device == 50 else {}})
    return epsilon(driver)


def test_the_gain_from_uniform_sampling_equals_autodps():
    zoo, transformers = pytest.importorskip("autodp.mechanism_zoo"), pytest.importorskip("autodp.transformer_zoo")
    from dp_accounting.rdp import compute_epsilon

    from simfl.learning.privacy import RENYI_ORDERS

    noise = zoo.GaussianMechanism(2.0)
    noise.neighboring = "replace_one"
    one_round = transformers.AmplificationBySampling(PoissonSampling=False)(noise, 0.01, improved_bound_flag=True)
    orders = [order for order in RENYI_ORDERS if order > 7.9]
    theirs = compute_epsilon(orders, [100 * one_round.RenyiDP(order) for order in orders], 1e-5)[0]
    assert sampled() == pytest.approx(theirs, rel=0.02)


def test_sampling_earns_a_gain_only_if_it_is_uniform_throughout():
    without = exact_epsilon(4, 100)
    assert sampled() < without / 10
    for keys in ({"server.sampling": "best-channel"}, {"server.deadline_s": 9.0}, {"upload.compressor": "top-k"}):
        assert sampled(keys) == pytest.approx(without)
    for spoilt in ({"layers": 0}, {"layers": 1}, {"weight": 0.5}):
        assert sampled(spoilt=spoilt) == pytest.approx(without)


@pytest.mark.parametrize(
    "keys",
    [
        {"privacy.clip": "none"},
        {"server.combine": "median"},
        {"training.algorithm": "scaffold"},
        {"upload.compressor": "cmfl"},
    ],
)
def test_noise_that_would_prove_nothing_is_refused(keys):
    with pytest.raises(simfl.InputError, match=r"privacy\.noise_multiplier"):
        run(LOGISTIC, NOISY, {"server.aggregation": "sync"}, keys)
