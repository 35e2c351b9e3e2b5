"""What an engineer expects of any scenario when one key changes and the others are inherited."""

import numpy as np
import pytest

from tests.runs import TIMING, assert_same_tables, run

SETTINGS = {
    "default": {},
    "equal shares": {"radio.allocation": "equal"},
    "paper's split": {"radio.power_split": "optimal"},
    "one block": {"radio.coding": "single"},
    "rician": {"radio.fading": "rician"},
    "no fading": {"radio.fading": "none"},
    "turns": {"radio.access": "tdma"},
    "no cohorts": {"server.aggregation": "async"},
    "one layer": {"model.layers": 1},
}
IMPROVING = {
    "radio.bandwidth_hz": [3.75e3, 1.5e4, 3.75e4, 3.75e5, 3.75e6],
    "radio.power_w": [1e-4, 0.003, 0.02, 0.1, 1],
    "radio.distance_m": [5000, 2000, 1400, 1000, 100],
}
settings = pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)


def delivery(*layers):
    """The mean layers that a job delivers: in theory where there is one, and else as counted."""
    updates = run(TIMING, {"rounds": 4, "devices.cycles_per_sample": 1e5}, *layers).updates
    chances = updates.filter(like="decode_probability")
    return chances.sum(axis=1).mean() if chances.notna().any(axis=None) else updates.layers_decoded.mean()


def assert_rises(values):
    assert np.diff(values).min() >= -1e-9, values
    assert values[-1] > values[0]


@settings
@pytest.mark.parametrize("key", IMPROVING)
def test_a_better_link_never_delivers_less(setting, key):
    weak = {"radio.max_airtime_s": 0.1} if "model.layers" in setting else {}
    assert_rises([delivery(setting, weak, {"radio.bandwidth_hz": 1.5e4}, {key: value}) for value in IMPROVING[key]])


@settings
def test_fewer_bits_never_deliver_less(setting):
    timed = {"radio.max_airtime_s" if "model.layers" in setting else "radio.airtime_s": 0.1}
    assert_rises([delivery(setting, timed, {"model.parameters": size}) for size in (3600, 120, 60, 36, 6)])


@pytest.mark.parametrize("allocation", ["optimal", "equal"])
def test_a_smaller_share_never_delivers_more(allocation):
    fleet = {"devices.count": 100, "radio.distance_m": 1000, "radio.allocation": allocation}
    assert_rises([delivery(fleet, {"server.cohort": cohort}) for cohort in (100, 30, 10, 2)])


@pytest.mark.parametrize("policy", ["optimal", "max"])
@pytest.mark.parametrize("setting", [{}, {"model.layers": 1}, {"server.aggregation": "async"}])
def test_a_limit_that_never_binds_changes_nothing(setting, policy):
    free = run(TIMING, setting, {"cpu.policy": policy})
    assert_same_tables(free, run(TIMING, setting, {"cpu.policy": policy, "server.deadline_s": 1e6}))
    charged = run(TIMING, setting, {"cpu.policy": policy, "devices.battery_j": 1e9})
    assert charged.spans.equals(free.spans)


@settings
def test_renumbering_devices_renumbers_their_shares_and_chances(setting):
    distances, order = np.linspace(700, 2200, 10), np.random.default_rng(0).permutation(10)

    def by_device(distances):
        keys = {"rounds": 1, "radio.distance_m": distances, "devices.cycles_per_sample": 1e5}
        steady = {"radio.fading": "none"} if "model.layers" in setting else {}
        updates = run(TIMING, setting, keys, steady).updates.sort_values("update").head(10)
        return updates.filter(regex="bandwidth_hz|decode_probability").to_numpy()

    assert by_device(distances[order]) == pytest.approx(by_device(distances)[order], rel=1e-6, nan_ok=True)


@settings
def test_no_device_draws_less_than_its_idle_power(setting):
    trace = run(TIMING, setting, {"devices.idle_power_w": 0.3, "cpu.policy": "greedy"})
    spans = trace.spans
    assert (spans.energy_j >= 0.3 * (spans.end_s - spans.start_s) * (1 - 1e-9)).all()
    assert spans.groupby("device").energy_j.sum().min() >= 0.3 * spans.end_s.max() * (1 - 1e-9)


def test_in_the_default_scenario_the_cpu_policy_does_not_move_the_model():
    fast, slow = (run({"rounds": 3, "cpu.policy": policy}) for policy in ("max", "random"))
    assert fast.runs.time_s[0] < slow.runs.time_s[0]
    assert fast.parameters == pytest.approx(slow.parameters, abs=1e-5)
    assert {"delivered", "partial", "undecoded"} <= set(fast.updates.outcome)
    assert np.ptp(fast.updates.bandwidth_hz) > 100
