"""The parts of a run that a planner's views read, and what the server has learnt of its devices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simfl.devices.availability import Availability
from simfl.devices.fleet import Fleet
from simfl.logbook import Entry
from simfl.physics import Floats
from simfl.radio.downlink import Downlink
from simfl.radio.links import Links
from simfl.radio.medium import Medium


class Knowledge:
    """What has reached the server, with one entry per device. NaN stands for nothing yet."""

    def __init__(self, devices: int) -> None:
        self.jobs = np.zeros(devices, np.int64)
        self.last_round = np.zeros(devices, np.int64)
        self.reports = np.full((devices, 3), np.nan)
        """The bits, the loss and the accuracy of each device's last update that arrived."""

        self.latest: int | None = None
        """The device whose update arrived last."""


@dataclass(eq=False)
class Network:
    """Everything that a view can look at."""

    fleet: Fleet
    availability: Availability
    links: Links
    medium: Medium
    downlink: Downlink
    knowledge: Knowledge
    logs: list[Entry]
    """What has been logged since the engine last stamped it with the time."""

    seed: int
    deadline_s: float
    """The time that a job is allowed from its dispatch; infinite without a deadline."""

    partial_work: bool
    """Whether a device that would miss its deadline takes fewer steps."""

    scenario: Any
    """The scenario, which views pass on to planners and policies."""

    @cached_property
    def cumulative_samples(self) -> Floats:
        return np.cumsum(self.fleet.samples)

    @cached_property
    def typical_job_s(self) -> float:
        """The median time that a device computes for at full speed, which passes when nobody is picked."""
        return float(np.median(self.fleet.at_full_speed()[0] + self.fleet.qpu_s))

    def hear(self, device: int, bits: float, loss: float, accuracy: float) -> None:
        """Note what came with an update that has arrived."""
        self.knowledge.reports[device] = (bits, loss, accuracy)
        self.knowledge.latest = device
