import math

import numpy as np
import pytest
from scipy import stats

from simfl.physics import geometry

UNIFORMS = stats.qmc.Halton(2, scramble=False).random(20_001)[1:]


@pytest.mark.parametrize(("cells", "pairs"), [(7, 12), (19, 42)])
def test_neighbouring_sites_are_one_site_distance_apart(cells, pairs):
    sites = geometry.hexagonal_sites(cells, 500)
    apart = abs(sites[:, None] - sites)[np.triu_indices(cells, 1)]
    assert apart.min() == pytest.approx(500)
    assert np.isclose(apart, 500).sum() == pairs


def test_a_disc_is_filled_evenly_by_area():
    points = geometry.in_disc(UNIFORMS, 30, 100)
    assert stats.kstest(abs(points) ** 2, stats.uniform(30**2, 100**2 - 30**2).cdf).pvalue > 0.01
    assert stats.kstest(np.angle(points), stats.uniform(-math.pi, math.tau).cdf).pvalue > 0.01


def test_a_hexagon_is_filled_as_by_rejection():
    points = geometry.in_hexagon(UNIFORMS, 60, 100)
    sites = geometry.hexagonal_sites(7, 100 * math.sqrt(3))
    square = np.random.default_rng(1).uniform(-100, 100, (60_000, 2)) @ [1, 1j]
    kept = square[(abs(square[:, None] - sites).argmin(1) == 0) & (abs(square) > 60)]
    assert not abs(points[:, None] - sites).argmin(1).any()
    for measure in (abs, np.real, lambda point: np.angle(point) % (math.pi / 3)):
        assert stats.ks_2samp(measure(points), measure(kept)).pvalue > 0.01


def test_a_walk_is_reflected_at_the_edge():
    # From (0, 3) eastwards to the wall at (4, 3), where the heading (1, 0) becomes (−0.28, −0.96).
    ends = geometry.bounced(np.array([3j]), np.array([1 + 0j]), np.array([0, 2, 4, 5.0]), 5.0)
    np.testing.assert_allclose(ends, [3j, 2 + 3j, 4 + 3j, 3.72 + 2.04j], atol=1e-12)
    np.testing.assert_allclose(geometry.bounced(np.array([0j]), np.array([1j]), np.array([7, 17.0]), 5.0), [3j, -3j])


def test_walkers_keep_their_speed_and_stay_evenly_spread():
    starts = geometry.in_disc(UNIFORMS, 0, 100)
    headings = np.exp(1j * np.random.default_rng(2).uniform(0, math.tau, len(starts)))
    first, second = (geometry.bounced(starts, headings, np.array(metres), 100.0) for metres in (1234.0, 1234.01))
    assert abs(second - first).max() < 0.0100001
    assert np.median(abs(second - first)) == pytest.approx(0.01)
    assert stats.kstest(abs(first) ** 2, stats.uniform(0, 100**2).cdf).pvalue > 0.01
