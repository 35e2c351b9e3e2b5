import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

import simfl

STUDIES = Path(__file__).parents[2] / "analysis" / "studies"
hindsight_bound = runpy.run_path(str(STUDIES / "hindsight.py"))["hindsight_bound"]
SHORT = {"rounds": 10, "cpu.policy": "optimal", "radio.fading": "none", "radio.doppler_hz": "none"}


def bound_and_cost(overrides):
    scenario = simfl.read_scenario(STUDIES / "batteries.toml", SHORT | overrides)
    return hindsight_bound(scenario, knows_cycles=True), simfl.analysis.cost(simfl.run(scenario)).cost.item()


def test_with_nothing_to_foresee_or_to_spare_the_bound_is_the_closed_form():
    bound, cost = bound_and_cost({"devices.cycle_variation": 0, "devices.battery_j": 100})
    assert bound <= cost and bound == pytest.approx(cost, rel=0.01)


def test_small_batteries_raise_the_bound_but_not_above_a_policys_cost():
    bound, cost = bound_and_cost({"devices.battery_j": 0.8})
    assert 1.05 * bound_and_cost({"devices.battery_j": 100})[0] < bound < cost


def test_without_the_cycles_the_bound_is_the_least_mean_cost_of_a_round():
    keys = {"rounds": 1, "devices.count": 3, "server.cohort": 3, "devices.battery_j": 100, "server.deadline_s": 10}
    scenario = simfl.read_scenario(STUDIES / "batteries.toml", SHORT | keys)
    steady = simfl.run(scenario, {"devices.cycle_variation": 0})
    capacitance, spread = steady.devices.capacitance.to_numpy(), np.sqrt(np.log1p(0.25**2))
    cycles = steady.updates.sort_values("device").cycles.to_numpy()
    drawn = cycles * np.random.default_rng(0).lognormal(-(spread**2) / 2, spread, (20_000, 3))

    def mean_cost(gigahertz):
        return ((drawn / (1e9 * gigahertz)).max(axis=1).mean() + capacitance * cycles @ (1e9 * gigahertz) ** 2) / 2

    ranges = steady.devices[["min_frequency_hz", "max_frequency_hz"]].to_numpy() / 1e9
    least = minimize(mean_cost, np.ones(3), bounds=ranges).fun
    assert hindsight_bound(scenario, knows_cycles=False) == pytest.approx(least, rel=0.01)
    assert hindsight_bound(scenario, knows_cycles=False) > 1.03 * hindsight_bound(scenario, knows_cycles=True)
