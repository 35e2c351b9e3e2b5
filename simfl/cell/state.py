"""The whole cell, with what the server has learnt of its devices so far."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from simfl.cell.channel import Channel
from simfl.cell.coding import choose_coding
from simfl.cell.fleet import Fleet
from simfl.cell.presence import Presence
from simfl.physics import Floats
from simfl.scenario import Scenario
from simfl.workload import Workload


class Cell:
    def __init__(
        self,
        scenario: Scenario,
        workload: Workload,
        on_absence: Callable[[int, float, float], None],
        on_idle: Callable[[int, float, float, float], None],
    ) -> None:
        self.scenario = scenario
        self.fleet = Fleet(scenario, workload)
        self.channel = Channel(scenario)
        self.coding = choose_coding(scenario, self.channel, workload)
        self.presence = Presence(scenario, self.fleet, on_absence, on_idle)
        self.jobs = np.zeros(scenario.devices.count, np.int64)
        self.last_reports = np.full((scenario.devices.count, 3), np.nan)
        """Bits, loss and accuracy of each device's last finished training."""

        self.typical_bits = sum(workload.layer_bits)
        """The latest upload of any device, which stands in for one that has not sent yet."""

        self.measured: set[int] = set()
        """Devices whose fade a policy has looked at during this dispatch."""

    @cached_property
    def cumulative_samples(self) -> Floats:
        return np.cumsum(self.fleet.samples)

    def report(self, device: int, bits: float, loss: float, accuracy: float) -> None:
        self.typical_bits = bits or self.typical_bits
        self.last_reports[device] = (bits or np.nan, loss, accuracy)
