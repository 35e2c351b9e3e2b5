import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.special import logsumexp, wrightomega

from simfl import theory
from simfl.physics import sic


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


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=5), st.floats(0.05, 3), st.floats(0.001, 5))
def test_the_sinr_test_passes_exactly_the_layers_whose_least_fade_is_met(shares, threshold, fade):
    split, fades = np.array(shares) / sum(shares), np.empty(len(shares))
    assert sic.receive(threshold, 31.7, fade, False, split, fades) == (fades <= fade * (1 + 1e-12)).sum()
