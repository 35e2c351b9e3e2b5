"""Training a scenario's DDPG agent without running the scenario."""

from collections.abc import Mapping
from typing import Any

from simfl.agent.cache import cached_agent
from simfl.agent.policy import Agent
from simfl.runner.assembly import Progress, make_learner, reproducible_arithmetic, silent
from simfl.runner.twin import Twin
from simfl.scenario import Source
from simfl.scenario.reading import resolve


def train_policy(
    scenario: Source = "default", overrides: Mapping[str, Any] | None = None, *, progress: Progress = silent
) -> Agent:
    """Give the DDPG agent for a scenario. Pass it as `cpu.policy`, save it, or plot its `learning_curve`."""
    with reproducible_arithmetic():
        return cached_agent(twin_of(scenario, overrides), progress)


def twin_of(scenario: Source, overrides: Mapping[str, Any] | None) -> Twin:
    """Give the timing-only simulation on which the scenario's agent learns."""
    resolved = resolve(scenario, overrides or {}).scenario
    return Twin(resolved, make_learner(resolved).workload)
