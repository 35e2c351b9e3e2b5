"""Uploads at a rate and a power that are fitted to the present gain."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from simfl.physics import Floats
from simfl.radio.links import Links
from simfl.radio.medium import SILENT, Transmission, Upload
from simfl.scenario.sections.radio import Radio
from simfl.workload import Workload

if TYPE_CHECKING:
    from simfl.physics.rate import RateProblem


def longest_airtime_s(radio: Radio, bits: Any) -> Any:
    """Give `radio.max_airtime_s` or, if it is unset, a limit that grows with the upload, so that any model fits."""
    return radio.max_airtime_s or np.maximum(bits / 1000, 10.0)


class Adaptive:
    """The sender minimises σ·airtime + (1 − σ)·energy, within its power and its time. If it cannot, it stays silent."""

    knows_fade = True

    def __init__(self, radio: Radio, links: Links, workload: Workload, time_weight: float) -> None:
        from simfl.physics.rate import RateProblem  # Only this coding pays for importing SciPy.

        self._problem, self._links, self._workload = RateProblem, links, workload
        self._longest_s, self._time_weight = partial(longest_airtime_s, radio), time_weight
        steady = radio.doppler_hz is None and radio.fading != "measured" and radio.channel is None
        self.airtime_is_known = steady and links.cells == 1 and not links.moves

    def send(self, upload: Upload, now_s: float) -> Transmission:
        links, bits, cap_w, layers = self._links, sum(upload.layer_bits), upload.power_w, len(upload.layer_bits)
        mean_gain = links.mean_gain_at(upload.device, now_s)
        if upload.deadline_s <= now_s or not upload.fade > 0:
            return SILENT
        problem = self.problem(bits, mean_gain * upload.fade, cap_w, now_s, upload.deadline_s, upload.holds_power)
        airtime_s, power_w = map(float, problem.plan(upload.share))
        if airtime_s > problem.limit_s * (1 + 1e-9) or power_w > cap_w * (1 + 1e-9):
            return SILENT
        snr = power_w * mean_gain / links.noise_on(upload.share * links.bandwidth_hz)
        airtime_s, power_w = min(airtime_s, float(problem.limit_s)), min(power_w, cap_w)
        return Transmission(airtime_s, power_w, snr, snr * upload.fade, bits, 1, 1, layers, [math.nan] * layers)

    def upload_s(self, devices: np.ndarray, bits: Floats, gain: Floats, power_w: Floats, share: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return bits / self._links.shannon_bps(gain, power_w, share)

    def chance(self, devices: np.ndarray, bits: Floats, gain: Floats, power_w: Floats, share: Floats) -> Floats:
        return (self.upload_s(devices, bits, gain, power_w, share) <= self._longest_s(bits)).astype(float)

    def problem(
        self, bits: Any, gain: Any, power_w: Any, ready_s: Any, deadline_s: float, holds_power: bool
    ) -> "RateProblem":
        """Describe one upload, or several that are to share the band. They can start at `ready_s`."""
        links, limit_s = self._links, np.minimum(np.maximum(deadline_s - ready_s, 1e-100), self._longest_s(bits))
        cell = (links.bandwidth_hz, links.noise_w, links.noise_w_per_hz, self._time_weight, holds_power)
        return self._problem(bits * math.log(2), gain, power_w, limit_s, ready_s, *cell)

    def notices(self, devices: np.ndarray, share: float) -> list[str]:
        links, bits = self._links, np.full(len(devices), sum(self._workload.layer_bits))
        gain, shares = links.mean_gains(devices, 0.0), np.full(len(devices), share)
        needed_s = self.upload_s(devices, bits, gain, links.power_w[devices], shares)
        if (needed_s <= self._longest_s(bits)).any():
            return []
        return [
            f"hardly any upload can be sent: on an equal share of the band one takes {np.median(needed_s):.3g} s, "
            f"but may take {self._longest_s(bits[0]):.3g} s. Raise radio.max_airtime_s, radio.power_w or "
            "radio.bandwidth_hz, or lower server.cohort"
        ]
