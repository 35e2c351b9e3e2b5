import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.special import logsumexp, wrightomega
from scipy.stats import rice

from simfl import theory
from simfl.physics.superposition import Superposition


@given(st.integers(1, 12), st.floats(-40, 50), st.floats(-3, 1))
def test_optimal_split_equals_the_lambert_form_solved_by_scipy(layers, snr_db, log_threshold):
    threshold, snr = 10**log_threshold, 10 ** (snr_db / 10)
    weights = threshold * (1 + threshold) ** np.arange(layers)

    def fades(log_c):
        return wrightomega(log_c + np.log(weights) / 2)

    level = brentq(lambda s: np.log((weights / (snr * fades(np.sinh(s)))).sum()), -5, 60, xtol=1e-15)
    expected, deeper = [], 0
    for fade in fades(np.sinh(level))[::-1]:
        expected.insert(0, threshold * (1 / (snr * fade) + deeper))
        deeper += expected[0]
    assert theory.optimal_split(layers, snr_db, threshold) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("layers", "snr_db", "threshold"), [(2, 5, 0.3), (4, 20, 1), (5, 14, 0.5)])
def test_a_general_optimiser_finds_no_better_split(layers, snr_db, threshold):
    def loss(log_margins):
        shares = []
        for margin in np.exp(log_margins):
            shares.insert(0, threshold * (margin + sum(shares)))
        return logsumexp(-2 * np.log(theory.decode_probabilities(np.array(shares) / sum(shares), snr_db, threshold)))

    found = minimize(loss, np.zeros(layers), method="Powell", bounds=[(-1, 1)] * layers).fun
    ours = theory.decode_probabilities(theory.optimal_split(layers, snr_db, threshold), snr_db, threshold)
    assert found - 1e-3 <= np.log((ours**-2).sum()) <= found + 1e-12


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=5), st.floats(0.1, 6), st.floats(0.001, 5))
def test_the_sinr_test_passes_exactly_the_layers_whose_least_fade_is_met(shares, nats, fade):
    sizes = tuple(range(len(shares), 0, -1))
    passed, least_fades = Superposition(sizes, tuple(shares), 0).receive(nats, 31.7, fade)
    assert passed == sum(least <= fade * (1 + 1e-12) for least in least_fades)


def test_unequal_layers_have_their_own_thresholds():
    # The margins are 0.9 / 3 − 0.1 = 0.2 and 0.1 / 1, so at an SNR of 10 the least fades are 0.5 and 1.
    assert theory.decode_probabilities([0.9, 0.1], 10, [3, 1]) == pytest.approx(np.exp([-0.5, -1]))
    assert theory.single_coding_probability(2, 10, [3, 1]) == pytest.approx(np.exp(-0.7))


def searched(thresholds, snr_db, cost):
    """The least cost of the least fades that SciPy finds over all splits."""

    def cost_of(log_margins):
        shares = []
        for margin, threshold in zip(np.exp(log_margins)[::-1], thresholds[::-1], strict=True):
            shares.insert(0, threshold * (margin + sum(shares)))
        return cost(np.maximum.accumulate(sum(shares) / np.exp(log_margins) / 10 ** (snr_db / 10)))

    options = {"xatol": 1e-7, "fatol": 1e-10}
    return minimize(cost_of, -0.1 * np.arange(len(thresholds)), method="Nelder-Mead", options=options).fun


@pytest.mark.parametrize("thresholds", [[1, 1, 1], [0.2, 3], [3, 0.2], [1, 4, 0.1]])
def test_both_rules_reach_their_aims_on_a_good_link_whatever_the_layers_sizes(thresholds):
    layers = len(thresholds)
    papers = theory.decode_probabilities(theory.optimal_split(layers, 16, thresholds), 16, thresholds)
    assert (papers**-2).sum() == pytest.approx(searched(thresholds, 16, lambda x: np.exp(2 * x).sum()), rel=1e-6)
    for k in (0, 4):
        ours = theory.decode_probabilities(theory.progressive_split(layers, 16, thresholds, k), 16, thresholds, k)
        most = -searched(thresholds, 16, lambda x, k=k: -rice.sf(np.sqrt(2 * (k + 1) * x), np.sqrt(2 * k)).sum())
        assert ours.sum() == pytest.approx(most, abs=1e-5)


def test_the_progressive_split_opens_layers_in_turn():
    def chances(snr, k=0.0):
        snr_db = 10 * np.log10(snr)
        return theory.decode_probabilities(theory.progressive_split(3, snr_db, rician_k=k), snr_db, rician_k=k)

    # With u = 1 the weights are 1, 2 and 4. The first layer is held at x = 2, and the first two at x = 1.
    assert chances(0.4) == pytest.approx([np.exp(-2.5), 0, 0])
    assert chances(1) == pytest.approx([np.exp(-2), np.exp(-4), 0], rel=1e-3)
    assert chances(2) == pytest.approx([np.exp(-1.5), np.exp(-1.5), 0])
    assert chances(5) == pytest.approx(np.exp([-1, -1, -2]), rel=1e-3)
    assert [chances(snr, np.inf).sum() for snr in (0.99, 1.01, 2.99, 3.01, 6.99, 7.01)] == [0, 1, 1, 2, 2, 3]


@given(st.lists(st.floats(1, 30), min_size=2, max_size=6), st.floats(0.1, 10), st.sampled_from([0, 4, 100, np.inf]))
def test_under_the_progressive_split_more_power_or_band_never_delivers_less(sizes, nats, rician_k):
    coded, factors = Superposition(tuple(sizes), "progressive", rician_k), np.geomspace(0.01, 1e5, 300)
    by_power = coded.chances(np.full(300, nats), factors)
    assert np.diff(by_power, axis=0).min() > -1e-7
    by_band = coded.chances(30 / factors, 300 * nats / factors)
    assert np.diff(by_band.sum(axis=1)).min() > -1e-7
    assert np.diff(by_band[:, -1]).min() > -1e-7
