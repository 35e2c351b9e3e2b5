import runpy
from pathlib import Path

import pytest

import simfl

STUDIES = Path(__file__).parents[2] / "analysis" / "studies"
hindsight_bound = runpy.run_path(str(STUDIES / "hindsight.py"))["hindsight_bound"]
SHORT = {"rounds": 10, "cpu.policy": "optimal", "radio.fading": "none", "radio.doppler_hz": "none"}


def bound_and_cost(overrides):
    scenario = simfl.read_scenario(STUDIES / "batteries.toml", SHORT | overrides)
    return hindsight_bound(scenario), simfl.analysis.cost(simfl.run(scenario)).cost.item()


def test_with_nothing_to_foresee_or_to_spare_the_bound_is_the_closed_form():
    bound, cost = bound_and_cost({"devices.cycle_variation": 0, "devices.battery_j": 100})
    assert bound <= cost and bound == pytest.approx(cost, rel=0.01)


def test_small_batteries_raise_the_bound_but_not_above_a_policys_cost():
    bound, cost = bound_and_cost({"devices.battery_j": 0.8})
    assert 1.05 * bound_and_cost({"devices.battery_j": 100})[0] < bound < cost
