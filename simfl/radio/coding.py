"""How an upload is put on a link that it has to itself."""

from typing import Protocol

import numpy as np

from simfl.physics import Floats
from simfl.radio.adaptive import Adaptive
from simfl.radio.fixed_rate import FixedRate
from simfl.radio.links import Links
from simfl.radio.medium import Transmission, Upload
from simfl.scenario.sections.radio import Radio
from simfl.workload import Workload


class Coding(Protocol):
    """A way to turn bits into airtime and power, and a fade into decoded layers."""

    knows_fade: bool
    """Whether senders and planners know the present fade, or only the mean gain."""

    airtime_is_known: bool
    """Whether `upload_s` at dispatch is exact, as it is not if the airtime follows a fade that may still change."""

    def send(self, upload: Upload, now_s: float) -> Transmission:
        """Settle an upload on its own share, under the fade that it meets."""

    def upload_s(self, devices: np.ndarray, bits: Floats, gain: Floats, power_w: Floats, share: Floats) -> Floats:
        """Estimate for a planner how long uploads would be on the air."""

    def chance(self, devices: np.ndarray, bits: Floats, gain: Floats, power_w: Floats, share: Floats) -> Floats:
        """Estimate for a planner the part of each upload's layers that would be decoded."""

    def notices(self, devices: np.ndarray, share: float) -> list[str]:
        """Say if these devices could deliver hardly anything, each on this share."""


def choose_coding(radio: Radio, links: Links, workload: Workload, cohort: int, time_weight: float) -> Coding:
    """Build the coding for `radio.coding`. `time_weight` is σ in the cost of an upload."""
    name = radio.coding_for(len(workload.layer_bits))
    if name == "adaptive":
        return Adaptive(radio, links, workload, time_weight)
    return FixedRate(radio, links, workload, cohort, superposed=name == "superposition")
