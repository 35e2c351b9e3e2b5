"""The cost by which CPU policies are judged, for the agent that learns it and the analysis that reports it."""

from typing import Any

from simfl.trace.columns import RECEIVED

BEYOND_CONTROL = ("undecoded", "unreached")
"""The outcomes of jobs that the channel lost, however fast they were."""


def cost(time_weight: Any, drop_cost: Any, time_s: Any, energy_j: Any, missed: Any) -> Any:
    """Give σ · time + (1 − σ) · energy + drop_cost · missed, for numbers or arrays."""
    return time_weight * time_s + (1 - time_weight) * energy_j + drop_cost * missed


def not_missed(drop_cost_is_set: bool) -> tuple[str, ...]:
    """Give the outcomes that cost no `drop_cost`. Unless the user set it, it is not charged for bad luck."""
    return RECEIVED if drop_cost_is_set else (*RECEIVED, *BEYOND_CONTROL)
