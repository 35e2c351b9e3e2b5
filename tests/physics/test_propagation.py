import numpy as np
import pytest
from scipy import special, stats

from simfl.physics import multipath, urban


def test_urban_losses_match_values_worked_by_hand():
    distances_m = np.array([35.0, 250, 1000])
    for name, clear, blocked, chance in [
        ("uma", [74.629, 91.678, 109.406], [87.921, 118.208, 141.666], [0.79297, 0.08955, 0.018]),
        ("umi", [75.968, 95.074, 119.147], [88.934, 118.645, 139.889], [0.698, 0.07289, 0.018]),
    ]:
        city = urban.ENVIRONMENTS[name]
        np.testing.assert_allclose(city.loss_db(distances_m, 3.5e9, True), clear, atol=1e-3)
        np.testing.assert_allclose(city.loss_db(distances_m, 3.5e9, False), blocked, atol=1e-3)
        np.testing.assert_allclose(city.chance_of_sight(distances_m), chance, atol=1e-5)


def test_random_maps_are_normal_and_decorrelate_exponentially():
    apart_m = np.array([0, 10, 37, 100, 400])
    values = urban.RandomMaps(np.random.default_rng(0), 5000, 37.0).at(20 + 30j + apart_m * np.exp(0.7j))
    assert stats.kstest(values[0], "norm").pvalue > 0.01
    np.testing.assert_allclose(np.corrcoef(values)[0], np.exp(-apart_m / 37), atol=0.04)


def fades(profile, frequencies_hz, doppler_hz=0.0, times=1, rician_k=0.0, start_s=0.0):
    line = multipath.DelayLine(profile, 300e-9, np.array(frequencies_hz), rician_k)
    gains = np.empty((times, 6000, len(frequencies_hz)), np.float32)
    line.fill(gains, line.draw_rays(np.random.default_rng(0), 6000, doppler_hz), np.ones(6000), start_s, 1e-3)
    return gains


@pytest.mark.parametrize(
    ("profile", "correlations"),
    [("tdl-a", [0.9476, 0.8396, 0.6935]), ("tdl-c", [0.9535, 0.8975, 0.7339]), ("flat", [1, 1, 1])],
)
def test_fades_are_rayleigh_and_correlated_across_the_band_as_the_profile_says(profile, correlations):
    [gains] = fades(profile, [0, 180e3, 360e3, 1e6])
    assert stats.kstest(gains[:, 2], "expon").statistic < 0.025
    np.testing.assert_allclose(np.corrcoef(gains.T)[0, 1:], np.square(correlations), atol=0.03)


def test_fades_move_as_clarke_says_wherever_the_steps_start():
    gains = fades("tdl-c", [0.0], 50.0, 12)[:, :, 0]
    np.testing.assert_allclose(np.corrcoef(gains)[0], special.j0(2 * np.pi * 50e-3 * np.arange(12)) ** 2, atol=0.04)
    np.testing.assert_allclose(fades("tdl-c", [0.0], 50.0, start_s=0.011)[0, :, 0], gains[11], atol=1e-4)


def test_a_direct_path_makes_the_fade_rician():
    gains = fades("tdl-a", [1e6], rician_k=4.0).ravel()
    assert stats.kstest(10 * gains, stats.ncx2(2, 8).cdf).statistic < 0.025
