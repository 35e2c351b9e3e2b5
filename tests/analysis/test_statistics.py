import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from simfl import analysis
from simfl.errors import InputError
from tests.hand_trace import failed_run, hand_run, hand_sweep, two_variants


@given(st.integers(0, 1000), st.integers(2, 30), st.floats(0.5, 0.999))
def test_intervals_equal_scipys(seed, count, confidence):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"key": rng.permutation([1.5, np.nan] * count), "x": rng.normal(size=2 * count)})
    for row in analysis.average(table, "x", "key", confidence).itertuples():
        sample = table["x"][table["key"].isna() == np.isnan(row.key)]
        assert [row.x_low, row.x_high] == approx(stats.ttest_1samp(sample, 0).confidence_interval(confidence))


def test_pairs_are_matched_by_seed_whatever_the_order_of_rows():
    runs = analysis.final_accuracy(two_variants(), "full", per_run=True).iloc[[5, 0, 3, 2, 4, 1]]
    row = analysis.paired(runs, "accuracy", "variant", "slow").iloc[0]
    interval = stats.ttest_rel([0.8, 0.92, 0.98], [0.7, 0.8, 0.9]).confidence_interval()
    assert row[["variant", "runs"]].tolist() == ["fast", 3]
    assert row[["difference", "difference_low", "difference_high"]].tolist() == approx([0.1, *interval])


def test_a_ratio_that_every_seed_shares_has_no_width():
    row = analysis.paired(analysis.totals(two_variants(), per_run=True), "time_s", "variant", "slow").iloc[0]
    assert row[["ratio", "ratio_low", "ratio_high"]].tolist() == approx([0.5, 0.5, 0.5])


def test_pairs_match_on_other_swept_keys_but_not_on_those_a_variant_sets():
    points = [
        (variant, kind, snr, 0, hand_run(pace=pace * snr))
        for variant, kind, pace in (("a", "sync", 1), ("b", "async", 3))
        for snr in (1, 2)
    ]
    runs = analysis.totals(hand_sweep(["variant", "rule", "snr", "seed"], *points), per_run=True)
    assert analysis.paired(runs, "time_s", "variant", "a")["difference"].tolist() == [20, 40]


def test_a_seed_that_one_side_lacks_is_counted_as_left_out():
    runs = [hand_run(), failed_run(), hand_run(pace=2), hand_run(pace=9)]
    sweep = hand_sweep(["variant", "seed"], *zip("aabb", (0, 1, 0, 1), runs, strict=True))
    row = analysis.paired(analysis.totals(sweep, per_run=True), "time_s", "variant", "a").iloc[0]
    assert row[["runs", "left_out", "difference"]].tolist() == [1, 1, 10]


@pytest.mark.parametrize("times", [[1, 1, np.inf, 2, 2, 2], [1, 1, 1, 2, 2, np.inf], [1, 1, np.inf, 2, 2, np.inf]])
def test_a_missed_target_on_either_side_is_counted_and_leaves_no_mean(times):
    runs = analysis.to_target(two_variants(), 0.8, per_run=True).assign(time_s=times)
    row = analysis.paired(runs, "time_s", "variant", "slow").iloc[0]
    assert row[["runs", "left_out", "infinite"]].tolist() == [3, 0, 1]
    assert row.filter(regex="difference|ratio").isna().tolist() == [True] * 8


def test_there_is_no_ratio_between_values_of_opposite_sign():
    runs = analysis.totals(two_variants(), per_run=True).assign(gain=[1, 1, 1, 2, 2, -1])
    row = analysis.paired(runs, "gain", "variant", "slow").iloc[0]
    assert row["difference"] == 0
    assert np.isnan(row["ratio"])


def test_bad_comparisons_are_refused():
    with pytest.raises(InputError, match="there are: slow, fast"):
        analysis.paired(analysis.totals(two_variants(), per_run=True), "time_s", "variant", "slw")
    with pytest.raises(InputError, match="per_run=True"):
        analysis.paired(analysis.totals(two_variants()), "time_s", "variant", "slow")


def test_select_and_one_run():
    part = analysis.select(two_variants(), {"variant": "fast", "seed": [0, 2]})
    assert analysis.totals(part)[["runs", "time_s"]].to_numpy().tolist() == [[2, 10]]
    assert part.spans["run"].unique().tolist() == [3, 5]
    run = analysis.one_run(two_variants(), "4")
    assert run.spans.equals(hand_run().spans)
    assert run.info["name"] == "study: fast, seed = 1"
    with pytest.raises(InputError, match="no run has seed = 7"):
        analysis.select(two_variants(), {"seed": 7})


@pytest.mark.parametrize(
    ("values", "wanted"),
    [([2.0, "none"], None), ([2.0, None], "none"), ([False, True], "true"), (["x", 1e6], "1e6"), ([1, 2], 2.0)],
)
def test_a_value_is_selected_as_python_or_a_study_writes_it(values, wanted):
    run = hand_run()
    sweep = hand_sweep(["key"], *((value, run) for value in values))
    assert analysis.select(sweep, {"key": wanted}).runs["run"].tolist() == [1]


def test_one_value_or_an_array_serves_for_a_list():
    sweep = two_variants()
    assert analysis.select(sweep, {"seed": np.arange(2)}).runs["seed"].tolist() == [0, 1, 0, 1]
    assert analysis.curves(sweep, at=2.0).equals(analysis.curves(sweep, at=[2.0]))
    assert analysis.latency(sweep, 95).equals(analysis.latency(sweep, [95]))
