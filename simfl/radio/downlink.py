"""How long the model takes to reach a device."""

import math
from typing import NamedTuple

import numpy as np

from simfl.physics import Floats
from simfl.scenario.draws import Draws
from simfl.scenario.sections.radio import Radio


class Download(NamedTuple):
    """One device's download. Each attempt takes `attempt_s`, and only the last can have succeeded."""

    attempt_s: float
    attempts: int
    arrived: bool
    power_w: float
    """What the receiver draws, on top of the idle power."""


INSTANT = Download(0.0, 0, True, 0.0)


class Downlink:
    """A downlink that never fails, at a stated rate for each device or in no time at all."""

    def __init__(self, radio: Radio, bits: float, draws: Draws) -> None:
        self._instant = radio.downlink_bps is None
        self._seconds = bits / draws.of(radio, "downlink_bps", math.inf)
        self._power_w = draws.of(radio, "download_power_w")

    def expected_s(self, devices: np.ndarray, now_s: float) -> Floats:
        """Estimate for a planner how long these devices' downloads would take."""
        return self._seconds[devices]

    def send(self, devices: list[int], now_s: float) -> list[Download]:
        """Send the model to the devices of one dispatch."""
        if self._instant:
            return [INSTANT] * len(devices)
        return [Download(self._seconds.item(device), 1, True, self._power_w.item(device)) for device in devices]
