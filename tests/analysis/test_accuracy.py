import numpy as np
import pytest
from pytest import approx

from simfl import analysis
from simfl.errors import InputError
from tests.hand_trace import diverged_run, emptied, hand_run, hand_sweep, troubled_sweep, two_variants

T_2 = 4.302653  # Student's t at 97.5% with 2 degrees of freedom, from tables


def test_final_accuracy_of_a_run_has_no_interval():
    table = analysis.final_accuracy(hand_run())
    assert table[["depth", "runs", "accuracy"]].to_numpy().tolist() == [[1, 1, 0.5], [2, 1, 0.8]]
    assert table["accuracy_low"].isna().all()
    assert analysis.final_accuracy(hand_run(), "full", last=2)["accuracy"].item() == approx(0.7)
    assert analysis.final_value(hand_run(), "fidelity", 1)["fidelity"].item() == approx(0.2)


def test_final_accuracy_of_a_sweep_keeps_the_order_of_the_study():
    table = analysis.final_accuracy(two_variants(), "full")
    assert table["variant"].tolist() == ["slow", "fast"]
    assert table["accuracy"].tolist() == approx([0.8, 0.9])
    assert table["accuracy_high"][0] == approx(0.8 + T_2 * 0.1 / np.sqrt(3))


def test_only_complete_runs_have_a_final_accuracy():
    table = analysis.final_accuracy(troubled_sweep(), "full")
    assert table[["variant", "runs", "left_out"]].to_numpy().tolist() == [["sound", 2, 2], ["broken", 0, 1]]
    assert table["accuracy"].tolist() == approx([0.8, np.nan], nan_ok=True)
    runs = analysis.final_accuracy(troubled_sweep(), "full", per_run=True)
    assert runs["state"].tolist() == ["complete", "complete", "diverged", "incomplete", "failed"]
    assert runs["accuracy"].count() == 2
    assert analysis.final_accuracy(diverged_run())["accuracy"].isna().all()


def test_unset_and_list_values_of_a_key_are_points_like_any_other():
    values = [None, "[0.7, 0.3]", None, "optimal"]
    points = [(value, seed, hand_run((0.2, 0.3, seed / 10))) for seed, value in enumerate(values)]
    table = analysis.final_accuracy(hand_sweep(["radio.power_split", "seed"], *points), "full")
    assert table["runs"].tolist() == [2, 1, 1]
    assert table["accuracy"].tolist() == approx([0.1, 0.1, 0.3])


def test_target_is_met_at_the_first_evaluation_that_scores_it():
    row = analysis.to_target(hand_run(), 0.6).iloc[0]
    assert row[["reached", "round", "time_s", "energy_j", "bits"]].tolist() == [1, 1, 4, 4, 200]
    assert analysis.to_target(hand_run(), 0.5, depth=1)["time_s"].item() == 10


def test_a_run_that_never_reaches_the_target_stays_in_the_mean():
    table = analysis.to_target(two_variants(), 0.8)
    assert table[["runs", "reached"]].to_numpy().tolist() == [[3, 2], [3, 3]]
    assert table["time_s"].tolist() == [np.inf, 10]
    assert table["time_s_at_least"].tolist() == [20, 10]
    assert table["time_s_low"].tolist() == approx([np.nan, 10 - T_2 * 5 / np.sqrt(3)], nan_ok=True)


def test_a_diverged_run_missed_the_target_and_an_incomplete_one_is_unknown():
    row = analysis.to_target(troubled_sweep(), 0.6).iloc[0]
    assert row[["runs", "left_out", "reached", "time_s", "time_s_at_least"]].tolist() == [3, 1, 2, np.inf, np.inf]


def test_curves_take_each_seeds_latest_evaluation_and_end_with_the_shortest():
    sweep = hand_sweep(["seed"], (0, hand_run((0.2, 0.6, 0.8))), (1, hand_run((0.4, 0.5, 1.0), pace=2)))
    table = analysis.curves(sweep)
    assert table["time_s"].tolist() == [0, 4, 8, 10]
    assert table["accuracy"].tolist() == approx([0.3, 0.5, 0.55, 0.65])
    assert analysis.curves(sweep, hold=True)["accuracy"].tolist() == approx([0.3, 0.5, 0.55, 0.65, 0.9])
    assert analysis.curves(sweep, at=[5, 15])["accuracy"].tolist() == approx([0.5, np.nan], nan_ok=True)
    assert analysis.curves(sweep, "round")["accuracy"].tolist() == approx([0.3, 0.55, 0.9])
    assert analysis.curves(sweep, "bits", "fidelity", 1)["fidelity"].tolist() == approx([0, 0.1, 0.2])


def test_curves_count_the_runs_that_they_leave_out():
    table = analysis.curves(troubled_sweep(), "round")
    sound = table[table["variant"] == "sound"]
    assert sound["accuracy"].tolist() == approx([0.25, 0.6, 0.8])
    assert sound["left_out"].tolist() == [2, 2, 2]
    assert table["accuracy"][table["variant"] == "broken"].isna().all()


def test_a_timing_only_run_gives_empty_tables():
    run = emptied(hand_run(), "evaluations")
    assert analysis.final_accuracy(run).empty
    assert analysis.to_target(run, 0.5).empty
    assert analysis.curves(run).empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: analysis.to_target(run, 70), "between 0 and 1"),
        (lambda run: analysis.curves(run, y="acuracy"), "Did you mean 'accuracy'"),
        (lambda run: analysis.curves(run, x="loss"), "one of round"),
        (lambda run: analysis.final_accuracy(run, depth=3), r"\[1, 2\]"),
        (lambda run: analysis.final_accuracy(run, last=0), "at least 1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(hand_run())
