"""What a policy may see. Arrays are copies with one entry per device, worked out only when read."""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.cell.coding import BandProblem, Demand
from simfl.cell.state import Cell
from simfl.physics import Floats
from simfl.physics.compute import Processors
from simfl.randomness import generator, uniform_pair
from simfl.scenario import Scenario

Devices = NDArray[np.int64]


class Moment(NamedTuple):
    """When a decision is taken."""

    time_s: float
    round: int
    dispatch: int


def _per_device(path: str, meaning: str) -> Any:
    whole_fleet: Callable[[Cell], Floats] = attrgetter(path)
    return property(lambda view: whole_fleet(view._cell)[view._devices], doc=meaning)


class Group:
    """Some devices at one instant."""

    _devices: Devices

    def __init__(self, cell: Cell, moment: Moment) -> None:
        self._cell, self._moment = cell, moment

    def __len__(self) -> int:
        return len(self._devices)

    time_s = property(lambda view: view._moment.time_s, doc="Simulated time.")
    round = property(lambda view: view._moment.round, doc="The round under way, from 1.")
    devices = property(lambda view: view._devices.copy(), doc="The devices' numbers, ascending.")
    samples = _per_device("fleet.samples", "Training samples held.")
    heterogeneity = _per_device("fleet.heterogeneity", "Distance from its label mix to the fleet's, 0 to 1.")
    cycles_per_sample = _per_device("fleet.cycles_per_sample", "Mean CPU cycles to train on a sample.")
    cycles = _per_device("fleet.cycles", "Expected cycles of a job.")
    min_frequency_hz = _per_device("fleet.min_frequency_hz", "Lowest CPU frequency.")
    max_frequency_hz = _per_device("fleet.max_frequency_hz", "Highest CPU frequency.")
    capacitance = _per_device("fleet.capacitance", "κ.")
    power_w = _per_device("channel.power_w", "Full transmit power.")
    mean_gain = _per_device("channel.mean_gain", "Mean power gain, as a ratio.")
    jobs = _per_device("jobs", "Jobs given so far.")

    @property
    def scenario(self) -> Scenario:
        """The scenario, such as `scenario.server.deadline_s`."""
        return self._cell.scenario

    @property
    def battery_j(self) -> Floats:
        """Energy left; infinite without a battery."""
        return self._cell.presence.battery_j(self._devices, self.time_s)

    @property
    def gain(self) -> Floats:
        """The gain as known now: with the current fade under `adaptive` coding, else the mean."""
        if not self._cell.coding.knows_fade:
            return self.mean_gain
        devices, fades = self._devices.tolist(), self._cell.channel.fades
        self._cell.measured.update(devices)
        return self.mean_gain * [fades.at(device, self.time_s) for device in devices]

    @property
    def bits(self) -> Floats:
        """Expected size of the upload: the device's last one."""
        last = self._cell.last_reports[self._devices, 0]
        return np.where(np.isnan(last), self._cell.typical_bits, last)

    @property
    def local_loss(self) -> Floats:
        """Training loss in its last job; NaN before the first."""
        return self._cell.last_reports[self._devices, 1]

    @property
    def local_accuracy(self) -> Floats:
        """Training accuracy in its last job; NaN before the first."""
        return self._cell.last_reports[self._devices, 2]

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator for this decision, so that a random policy is reproducible."""
        return generator(self.scenario.seed, type(self).__name__, self._moment.dispatch)


class Cohort(Group):
    """The devices that are being dispatched together."""

    def __init__(self, cell: Cell, moment: Moment, devices: Devices) -> None:
        self._cell, self._moment, self._devices = cell, moment, devices

    @property
    def _processors(self) -> Processors:
        steps = self.scenario.devices.frequency_steps
        return Processors(self.capacitance, self.min_frequency_hz, self.max_frequency_hz, steps)


class Senders(Cohort):
    """A cohort whose frequencies are set, and which is about to share the band."""

    def __init__(self, cohort: Cohort, frequencies_hz: list[float]) -> None:
        super().__init__(cohort._cell, cohort._moment, cohort._devices)
        self._frequencies_hz = frequencies_hz

    @property
    def frequency_hz(self) -> Floats:
        """The chosen CPU frequency."""
        return np.array(self._frequencies_hz)

    @property
    def time_left_s(self) -> Floats:
        """Expected time from the end of training to the deadline; infinite without one."""
        fleet, devices = self._cell.fleet, self._devices
        busy_s = fleet.download_s[devices] + self.cycles / self.frequency_hz + fleet.qpu_s[devices]
        return (self.scenario.server.deadline_s or np.inf) - busy_s

    def _demand(self) -> Demand:
        return Demand(self.bits, self.gain, self.power_w, self.time_left_s)

    def _band_problem(self, demand: Demand) -> BandProblem:
        return self._cell.coding.band_problem(demand)


class Candidates(Group):
    """Every device that is idle, online and not out of energy."""

    @cached_property
    def _devices(self) -> Devices:  # type: ignore[override]
        return self._cell.presence.ready.nonzero()[0]

    def __len__(self) -> int:
        return self._cell.presence.ready_count

    def among(self, devices: Any) -> Cohort:
        """A view of some candidates only, which is quicker in a large fleet."""
        return Cohort(self._cell, self._moment, np.unique(devices))

    def sample(self, count: int, by_size: bool = False) -> list[int]:
        """Random candidates: all different, or with replacement in proportion to their samples."""
        if count >= len(self) and not by_size:
            return self._devices.tolist()
        cell, picked, seen = self._cell, list[int](), set[int]()
        ready = cell.presence.ready
        # Drawing from the whole fleet and rejecting takes a time that does not grow with its size.
        for attempt in range(4 * count + 8):
            draw = uniform_pair(cell.scenario.seed, b"selection", attempt, self._moment.dispatch)[0]
            if by_size:
                device = int(cell.cumulative_samples.searchsorted(draw * cell.cumulative_samples[-1]))
            else:
                device = int(draw * len(ready))
            if ready[device] and (by_size or device not in seen):
                seen.add(device)
                picked.append(device)
                if len(picked) == count:
                    return picked
        missing = count - len(picked)
        if by_size:
            return picked + self.rng.choice(self._devices, missing, p=self.samples / self.samples.sum()).tolist()
        return picked + self.rng.choice(np.setdiff1d(self._devices, picked), missing, replace=False).tolist()
