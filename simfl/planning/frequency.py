"""Frequency policies: from a cohort to each device's CPU frequency in Hz."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from simfl.physics import Floats
from simfl.physics.compute import best_for_cohort, best_for_sum
from simfl.planning.views import Cohort
from simfl.scenario.draws import Draws
from simfl.scenario.sections.devices import Cpu

FrequencyPolicy = Callable[[Cohort], Any]


def optimal(cpu: Cpu, cohort: Cohort) -> Floats:
    """The exact minimum of the compute cost, which knows nothing of batteries, deadlines or fading."""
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


def constant(cpu: Cpu, draws: Draws) -> FrequencyPolicy:
    wanted_hz = draws.of(cpu, "frequency_hz")
    return lambda cohort: np.clip(wanted_hz[cohort.devices], cohort.min_frequency_hz, cohort.max_frequency_hz)


def policies(cpu: Cpu, draws: Draws) -> dict[str, FrequencyPolicy]:
    return {
        "optimal": partial(optimal, cpu),
        "max": fastest,
        "greedy": greedy,
        "random": random,
        "constant": constant(cpu, draws),
    }
