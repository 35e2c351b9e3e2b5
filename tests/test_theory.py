import pytest
from scipy.optimize import minimize_scalar

from simfl import InputError, theory


@pytest.mark.parametrize(
    ("threshold", "snr_db", "split", "probabilities"),
    [
        (1, 17, [0.70482, 0.29518], [0.95246, 0.93464]),
        (1, 11, [0.59789, 0.27823, 0.12388], [0.66649, 0.59774, 0.52665]),
        (1, 17, [0.60808, 0.27502, 0.11690], [0.91183, 0.88145, 0.84309]),
        (2, 17, [0.71312, 0.22221, 0.06467], [0.75102, 0.65071, 0.53952]),
    ],
)
def test_optimal_splits(threshold, snr_db, split, probabilities):
    found = theory.optimal_split(len(split), snr_db, threshold)
    assert found == pytest.approx(split, abs=6e-6)
    assert theory.decode_probabilities(found, snr_db, threshold) == pytest.approx(probabilities, abs=6e-6)


def test_given_splits_and_single_coding():
    papers = theory.decode_probabilities([0.8909, 0.0989, 0.0102], 17)
    assert papers == pytest.approx([0.97480, 0.79856, 0.14140], abs=6e-6)
    assert theory.decode_probabilities([0.55, 0.30, 0.15], 17) == pytest.approx([0.81912] * 3, abs=6e-6)
    assert theory.single_coding_probability(3, 17) == pytest.approx(0.86965, abs=6e-6)


def test_two_layers_reach_their_high_snr_limit():
    root = (1 + 2) ** 0.5
    assert theory.optimal_split(2, 90, 2)[1] == pytest.approx(1 / (root * (1 + root)))


@pytest.mark.parametrize(
    ("split", "cause"), [([0.8969, 0.1059], "sums to 1.0028"), ([0.6, 0.15, 0.25], "layer 2 can never decode")]
)
def test_impossible_splits_are_refused(split, cause):
    with pytest.raises(InputError, match=cause):
        theory.decode_probabilities(split, 17)


def test_planning_formulas():
    assert theory.iterations_needed(0.1, 5, 10) == pytest.approx(30.787594)
    assert theory.rounds_needed(0.5, 2, 4, 3, 1) == pytest.approx((1.25 * 2 * 9 + 10 / 2) / 0.5)
    assert theory.heterogeneity(1.0, [0.2, 0.6], [30, 10]) == pytest.approx(0.7)
    best = minimize_scalar(lambda steps: theory.rounds_needed(0.1, steps, 10, 0.4, 7), bounds=(0.1, 100)).x
    assert theory.best_local_steps(10, 0.4, 7) == pytest.approx(best, rel=1e-4)


def test_convergence_bound_by_hand():
    constants = {"smoothness": 2, "convexity": 0.5, "initial_distance": 3, "variance": 1, "local_steps": 5}
    noise = (5 * 4 * 4 + 2) * (1 + 4)
    assert theory.convergence_bound(11, [1, 0.5], **constants) == pytest.approx(4 * (3 + 2 * noise) / 9)
