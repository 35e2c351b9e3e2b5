import numpy as np
import pytest
from scipy import stats

from tests.runs import RULES, TIMING, run

# One job computes for 1 s at 0.1 W, uploads for 0.1 s at 0.1 W, and is decoded for 0.06 s.
ONE = TIMING | {
    "devices.count": 1,
    "devices.cycles_per_sample": 1e9 / 1280,
    "devices.max_frequency_hz": 1e9,
    "radio.airtime_s": 0.1,
    "radio.fading": "none",
    "radio.snr_db": 20,
}


def test_a_battery_runs_out_in_the_middle_of_a_job():
    trace = run(ONE, {"devices.battery_j": 0.11 + 0.025})
    assert trace.updates.outcome.tolist() == ["delivered", "battery"]
    last = trace.spans.iloc[-1]
    assert (last.activity, last.result, last.end_s) == ("compute", "cut", pytest.approx(1.16 + 0.25))
    assert trace.updates.battery_j.tolist() == [pytest.approx(0.025), 0]
    assert trace.runs.reason[0] == "every battery is empty"


def test_a_cut_upload_counts_its_bits_in_proportion_and_delivers_nothing():
    update = run(ONE, {"devices.battery_j": 0.1025}).updates.iloc[0]
    assert (update.outcome, update.layers_decoded, update.bits) == ("battery", 0, pytest.approx(1152 / 4))


def test_idle_power_empties_a_device_that_is_never_picked():
    first_only = {"devices.count": 2, "server.cohort": 1, "server.sampling": lambda candidates, count: [0]}
    trace = run(ONE, first_only, {"devices.battery_j": [100, 0.03], "devices.idle_power_w": 0.01})
    idle = trace.spans.query("device == 1")
    assert idle[["start_s", "end_s", "energy_j"]].to_numpy().tolist() == [pytest.approx([0, 3, 0.03])]
    assert trace.runs.energy_j[0] == pytest.approx(0.03 + 5 * (0.11 + 1.16 * 0.01))


@pytest.mark.parametrize("rule", RULES)
def test_every_joule_of_every_battery_is_accounted_for(rule):
    devices = {"battery_j": {"uniform": [0.5, 4]}, "idle_power_w": 0.02, "mean_online_s": 4, "mean_offline_s": 2}
    trace = run(TIMING, {"rounds": 1000, "server.cohort": 4, "server.aggregation": rule, "devices": devices})
    assert trace.runs.reason[0] == "every battery is empty"
    assert trace.spans.groupby("device").energy_j.sum().to_numpy() == pytest.approx(trace.devices.battery_j)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("devices", "reason"),
    [({"battery_j": 0}, "every battery is empty"), ({"mean_online_s": 0, "mean_offline_s": 5}, "no device is avail")],
)
def test_a_lifeless_fleet_ends_with_the_reason(rule, devices, reason):
    trace = run(TIMING, {"server.aggregation": rule, "devices": devices})
    assert trace.runs.reason[0].startswith(reason)
    assert trace.updates.empty


def test_stays_and_absences_are_exponential_and_stop_jobs():
    trace = run(ONE, {"devices.count": 10, "rounds": 600, "devices.mean_online_s": 3, "devices.mean_offline_s": 2})
    away = trace.absences.sort_values(["device", "start_s"])
    stays = (away.start_s - away.groupby("device").end_s.shift()).dropna()
    assert stats.kstest(away.end_s - away.start_s, "expon", (0, 2)).pvalue > 0.001
    assert stats.kstest(stays, "expon", (0, 3)).pvalue > 0.001
    assert (trace.updates.outcome == "offline").mean() == pytest.approx(1 - np.exp(-1.1 / 3), abs=0.03)
    working = trace.spans.query("activity in ('compute', 'upload')").merge(away, on="device", suffixes=("", "_away"))
    assert not ((working.start_s < working.end_s_away - 1e-9) & (working.end_s > working.start_s_away + 1e-9)).any()


def test_the_fleet_starts_in_its_long_run_mix():
    trace = run(TIMING, {"devices": {"count": 4000, "mean_online_s": 300, "mean_offline_s": 100}})
    assert (trace.absences.start_s == 0).sum() / 4000 == pytest.approx(0.25, abs=0.025)


def test_cycles_vary_log_normally_and_policies_see_only_their_mean():
    seen = set()

    def policy(cohort):
        seen.update(cohort.cycles.round())
        return 1e9

    cycles = run(ONE, {"rounds": 3000, "devices.cycle_variation": 0.4, "cpu.policy": policy}).updates.cycles
    assert seen == {1e9}
    assert stats.kstest(cycles / 1e9, stats.lognorm(np.log(1.16) ** 0.5, scale=1.16**-0.5).cdf).pvalue > 0.001


def test_frequencies_are_rounded_up_to_a_step():
    steps = {"devices.count": 3, "devices.min_frequency_hz": 0.4e9, "devices.frequency_steps": 4, "rounds": 1}
    updates = run(ONE, steps, {"cpu.policy": lambda cohort: [0.4e9, 0.61e9, 0.8e9]}).updates
    assert updates.sort_values("device").frequency_hz.tolist() == pytest.approx([0.4e9, 0.8e9, 0.8e9])


def test_stays_too_short_for_the_clock_still_end_the_run():
    trace = run(TIMING, {"devices.mean_online_s": 1e-9, "devices.mean_offline_s": 1e9})
    assert trace.updates.outcome.tolist() == ["offline"] * 5
