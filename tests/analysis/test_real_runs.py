"""The measures against each other and against closed forms, on what the engine records."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import simfl
from simfl import analysis

TIMING = {"model.kind": "none", "cpu.policy": "optimal", "rounds": 6}
HARD = {
    "devices.battery_j": {"uniform": [0.2, 3]},
    "devices.idle_power_w": 0.01,
    "devices.mean_online_s": 4,
    "devices.mean_offline_s": 1,
    "server.deadline_s": 1.3,
}


@settings(max_examples=8)
@given(
    st.integers(0, 99),
    st.sampled_from(["sync", "semi-async", "async", "buffered"]),
    st.sampled_from(["ofdma", "tdma"]),
    st.sampled_from(["superposition", "adaptive"]),
    st.sampled_from([HARD, {}]),
)
def test_measures_agree_with_the_totals(seed, rule, access, coding, conditions):
    modes = {"seed": seed, "server.aggregation": rule, "radio.access": access, "radio.coding": coding}
    run = simfl.run("default", TIMING | modes | conditions)
    totals, band = analysis.totals(run).iloc[0], analysis.band_use(run).iloc[0]
    assert analysis.energy(run, ["device", "activity"])["energy_j"].sum() == approx(totals["energy_j"])
    in_jobs = run.updates.groupby("device")["latency_s"].sum().reindex(range(10), fill_value=0)
    idle = analysis.idle_time(run, by_device=True)["idle_s"]
    assert idle.tolist() == approx((totals["time_s"] - in_jobs).tolist(), abs=1e-9)
    assert 0 <= band["used_share"] <= band["held_share"] <= 1 + 1e-9


def test_the_cost_of_the_optimal_policy_is_its_closed_form():
    wide = {"devices.min_frequency_hz": 1e6, "devices.max_frequency_hz": 1e11, "cpu.time_weight": 0.3}
    run = simfl.run("default", TIMING | wide)
    cubes = np.sum(run.updates["cycles"][run.updates["round"] == 1] ** 3)
    finish_s = (2 * 0.7 * 1e-28 * cubes / 0.3) ** (1 / 3)
    assert analysis.cost(run)["cost_per_round"].item() == approx(1.5 * 0.3 * finish_s)
