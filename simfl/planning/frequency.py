"""Frequency policies: from a cohort to each device's CPU frequency in Hz."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simfl.physics import Floats
from simfl.planning.views import Cohort
from simfl.scenario.draws import Draws
from simfl.scenario.sections.devices import Cpu

FrequencyPolicy = Callable[[Cohort], Any]


def fastest(cohort: Cohort) -> Floats:
    """Take the least time, whatever the energy."""
    return cohort.max_frequency_hz


def greedy(cohort: Cohort) -> Floats:
    """Spend the least energy, whatever the time."""
    return cohort.min_frequency_hz


def random(cohort: Cohort) -> Floats:
    """Draw each frequency uniformly from the device's range."""
    return cohort.rng.uniform(cohort.min_frequency_hz, cohort.max_frequency_hz)


def constant(cpu: Cpu, draws: Draws) -> FrequencyPolicy:
    """Make the policy that keeps each device at `cpu.frequency_hz`, as far as its range allows."""
    wanted_hz = draws.of(cpu, "frequency_hz")
    return lambda cohort: np.clip(wanted_hz[cohort.devices], cohort.min_frequency_hz, cohort.max_frequency_hz)


def policies(cpu: Cpu, draws: Draws, optimal: FrequencyPolicy) -> dict[str, FrequencyPolicy]:
    """Give the built-in policies by name. The `optimal` one needs more of the scenario, so the caller builds it."""
    return {
        "optimal": optimal,
        "max": fastest,
        "greedy": greedy,
        "random": random,
        "constant": constant(cpu, draws),
    }
