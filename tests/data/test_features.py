import numpy as np
import pytest
from scipy import linalg, stats

from simfl.data.features import fit_steps
from simfl.data.preparation import Preparation

TRAIN = np.random.default_rng(0).normal(3, [1, 5, 2, 0.1], (200, 4))


def prepare_features(features, scaling, components):
    """The held-out features pass through the steps as a run stores and restores them."""
    steps, train = fit_steps(features[0], scaling, components)
    return train, Preparation.from_arrays(Preparation(steps=steps).arrays()).apply(features[1])


def test_minmax_by_hand():
    train, held_out = prepare_features((np.array([[2, 7], [6, 7]]), np.array([[3, 9], [99, 7]])), "auto", None)
    assert train.tolist() == [[0, 0], [1, 0]]
    assert held_out.tolist() == [[0.25, 0], [1, 0]]


def test_standard_scaling_matches_scipy():
    _, held_out = prepare_features((TRAIN, 2 * TRAIN), "standard", None)
    np.testing.assert_allclose(held_out, stats.zmap(2 * TRAIN, TRAIN), rtol=1e-6)


def test_components_match_a_singular_value_decomposition():
    train, held_out = prepare_features((TRAIN, TRAIN[:5]), "none", 2)
    left, values, _ = linalg.svd(TRAIN - TRAIN.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(np.abs(train), np.abs(left * values)[:, :2], atol=1e-5)
    np.testing.assert_allclose(held_out, train[:5], atol=1e-5)


@pytest.mark.parametrize("scaling", ["auto", "minmax", "standard", "none"])
@pytest.mark.parametrize("components", [None, 2])
def test_held_out_samples_shape_nothing(scaling, components):
    plain = prepare_features((TRAIN, TRAIN[:1]), scaling, components)
    outlying = prepare_features((TRAIN, TRAIN[:2] * [[1], [1e6]]), scaling, components)
    np.testing.assert_array_equal(plain[0], outlying[0])
    np.testing.assert_allclose(plain[1][0], outlying[1][0], rtol=1e-6)


def test_reduced_features_fill_the_unit_interval():
    train, held_out = prepare_features((TRAIN, 9 * TRAIN), "auto", 3)
    assert (train.min(axis=0).tolist(), train.max(axis=0).tolist()) == ([0] * 3, [1] * 3)
    assert 0 <= held_out.min() <= held_out.max() <= 1
