"""Scenarios: their keys, their presets, and how they are read and validated."""

from simfl.scenario.reading import PRESETS, Source, read_scenario
from simfl.scenario.schema import Scenario

__all__ = ["PRESETS", "Scenario", "Source", "read_scenario"]
