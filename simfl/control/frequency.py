"""Frequency policies: from a cohort to each device's CPU frequency in Hz."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simfl.control.views import Cohort
from simfl.physics import Floats
from simfl.physics.compute import best_for_cohort, best_for_sum
from simfl.scenario import Scenario
from simfl.scenario.draws import per_device

FrequencyPolicy = Callable[[Cohort], Any]


def optimal(cohort: Cohort) -> Floats:
    """The exact minimum of the compute cost, which knows nothing of batteries, deadlines or fading."""
    cpu = cohort.scenario.cpu
    if cpu.objective == "sum":
        return best_for_sum(cohort._processors, cpu.time_weight)
    return best_for_cohort(cohort._processors, cohort.cycles, cpu.time_weight)


def fastest(cohort: Cohort) -> Floats:
    return cohort.max_frequency_hz


def greedy(cohort: Cohort) -> Floats:
    """The least energy, whatever the time."""
    return cohort.min_frequency_hz


def random(cohort: Cohort) -> Floats:
    return cohort.rng.uniform(cohort.min_frequency_hz, cohort.max_frequency_hz)


def constant(scenario: Scenario) -> FrequencyPolicy:
    wanted_hz = per_device(scenario, "cpu.frequency_hz")
    return lambda cohort: np.clip(wanted_hz[cohort.devices], cohort.min_frequency_hz, cohort.max_frequency_hz)


def policies(scenario: Scenario) -> dict[str, FrequencyPolicy]:
    return {"optimal": optimal, "max": fastest, "greedy": greedy, "random": random, "constant": constant(scenario)}
