import numpy as np
import pytest
from scipy import stats

from simfl import InputError
from tests.runs import TIMING, run


@pytest.mark.parametrize(
    ("key", "answer", "cause"),
    [
        ("cpu.policy", np.nan, "nan Hz"),
        ("cpu.policy", -1e9, "whose range is"),
        ("cpu.policy", 1.5, "1.5 Hz"),
        ("cpu.policy", [1e9, 1e9], "2 values for 10 devices"),
        ("cpu.policy", None, "None instead of one number per device"),
        ("cpu.policy", [[1e9], [1e9, 2]], "instead of one number"),
        ("radio.allocation", 0.11, "sum to 1.1"),
        ("radio.allocation", np.nan, "share of nan"),
        ("radio.allocation", np.inf, "sum to inf"),
        ("radio.allocation", [-0.1] + [0.1] * 9, "share of -0.1"),
        ("server.sampling", [10], "device 10, which is not among"),
        ("server.sampling", [-1], "device -1, which is not among"),
        ("server.sampling", [0.5], "instead of device numbers"),
        ("server.sampling", [True, False], "instead of device numbers"),
        ("server.sampling", [0] * 11, "11 devices where at most 10"),
    ],
)
def test_a_bad_answer_names_the_policy(key, answer, cause):
    def my_policy(*view):
        return answer

    with pytest.raises(InputError, match=f"{key} = .*my_policy.* returned .*{cause}"):
        run(TIMING, {key: my_policy})


def test_a_policy_that_raises_is_named_with_its_line(tmp_path):
    (file := tmp_path / "mine.py").write_text("def policy(cohort):\n    return 1 / 0\n")
    with pytest.raises(InputError, match=r"cpu.policy = .*mine.py:policy raised ZeroDivisionError at .*line 2"):
        run(TIMING, {"cpu.policy": f"{file}:policy"})
    with pytest.raises(InputError, match="Did you mean 'policy'"):
        run(TIMING, {"cpu.policy": f"{file}:polcy"})


def test_a_class_is_made_afresh_for_each_run():
    class TakeTurns:
        turn = -1

        def __call__(self, candidates, count):
            self.turn += 1
            return [self.turn]

    for _ in range(2):
        assert run(TIMING, {"server.sampling": TakeTurns}).updates.device.tolist() == [0, 1, 2, 3, 4]


def test_a_policy_cannot_change_the_fleet_or_see_a_fade_that_the_sender_does_not_know():
    def meddle(cohort):
        assert (cohort.gain == cohort.mean_gain).all()
        for name in ("cycles", "devices", "battery_j", "mean_gain", "samples", "max_frequency_hz"):
            getattr(cohort, name)[:] = 0
        return cohort.max_frequency_hz

    assert run(TIMING, {"cpu.policy": meddle}).updates.equals(run(TIMING).updates)


@pytest.mark.parametrize("rule", ["sync", "async"])
def test_after_picking_nobody_time_passes_and_the_policy_is_asked_with_new_draws(rule):
    def now_and_then(candidates, count):
        return [] if candidates.rng.random() < 0.5 else candidates.sample(count)

    plain, trace = (
        run(TIMING, {"server.aggregation": rule, "server.sampling": pick, "rounds": 20})
        for pick in ("uniform", now_and_then)
    )
    assert trace.runs.ending[0] == "rounds" and trace.runs.time_s[0] > plain.runs.time_s[0]


def test_never_picking_anybody_is_an_error(monkeypatch):
    monkeypatch.setattr("simfl.limits.IDLE_DECISIONS", 50)
    with pytest.raises(InputError, match=r"no device 50 times in a row. Loosen its conditions"):
        run(TIMING, {"server.sampling": lambda candidates, count: []})


@pytest.mark.parametrize("cohort", [2, 9])
def test_uniform_sampling_is_even_and_never_repeats_a_device(cohort):
    updates = run(TIMING, {"rounds": 600, "server.cohort": cohort, "radio.allocation": "equal"}).updates
    assert (updates.groupby("round").device.nunique() == cohort).all()
    assert stats.chisquare(updates.device.value_counts()).pvalue > 0.001


def test_weighted_sampling_follows_data_size_and_trains_a_device_once():
    sizes = np.array([10, 20, 70, 100])
    scheme = {"devices.count": 4, "data.samples_per_device": sizes, "server.sampling": "weighted", "rounds": 600}
    updates = run(TIMING, scheme).updates
    assert (updates.groupby("round").draws.sum() == 4).all()
    assert not updates.duplicated(["round", "device"]).any()
    assert stats.chisquare(updates.groupby("device").draws.sum(), sizes * 12).pvalue > 0.001


def test_best_channel_picks_the_strongest_of_fresh_fades():
    picking = {"server.sampling": "best-channel", "server.cohort": 1, "server.candidates": 4, "rounds": 1500}
    radio = {"radio.coding": "adaptive", "radio.snr_db": 15, "radio.allocation": "equal"}
    fades = run(TIMING, picking, radio).updates.fade
    assert stats.kstest(fades, lambda fade: (1 - np.exp(-fade)) ** 4).pvalue > 0.001


@pytest.mark.parametrize("change", [{"cpu.policy": "random"}, {"server.aggregation": "async"}, {"server.cohort": 3}])
def test_changing_a_policy_leaves_each_devices_fades_and_cycles_alone(change):
    def first_jobs(*layers):
        updates = run(TIMING, {"rounds": 30, "devices.cycle_variation": 0.2}, *layers).updates
        return updates.sort_values(["device", "update"]).groupby("device").head(3)[["fade", "cycles"]].to_numpy()

    assert (first_jobs() == first_jobs(change)).all()
