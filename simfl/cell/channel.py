"""The link budget: SNR = power × mean gain × fade / noise."""

from typing import Any

import numpy as np

from simfl.cell.fades import MeasuredFades, choose_fades
from simfl.physics import Floats
from simfl.randomness import generator
from simfl.scenario import Scenario
from simfl.scenario.draws import per_device


class Channel:
    """The band, its noise, and each device's power, mean gain and fades."""

    def __init__(self, scenario: Scenario) -> None:
        radio = scenario.radio
        self.bandwidth_hz = radio.bandwidth_hz
        self.takes_turns = radio.access == "tdma"
        self.equal_share = 1.0 if self.takes_turns else 1 / scenario.server.cohort
        self.noise_w = radio.noise_w or 0.0
        self.noise_w_per_hz = 0.0 if radio.noise_dbm_per_hz is None else 10 ** (radio.noise_dbm_per_hz / 10 - 3)
        self.power_w = per_device(scenario, "radio.power_w")
        self.fades = choose_fades(scenario)
        self.shadowing_db: Floats = np.broadcast_to(0.0, scenario.devices.count)
        self._nominal_noise_w = self.noise_on(radio.bandwidth_hz / scenario.server.cohort)
        if isinstance(self.fades, MeasuredFades):
            self.mean_gain = self.fades.mean_snr * self._nominal_noise_w / self.power_w
            return
        if radio.shadowing_db:
            rng = generator(scenario.seed, "shadowing")
            self.shadowing_db = rng.normal(0, radio.shadowing_db, scenario.devices.count)
        self.mean_gain = self._path_gain(scenario) * 10 ** (self.shadowing_db / 10)

    def noise_on(self, bandwidth_hz: Any) -> Any:
        """Noise power in watts on a part of the band."""
        return self.noise_w or self.noise_w_per_hz * bandwidth_hz

    def nominal_snr_db(self) -> Floats:
        """Each device's mean SNR at full power on bandwidth / cohort."""
        return 10 * np.log10(self.power_w * self.mean_gain / self._nominal_noise_w)

    def _path_gain(self, scenario: Scenario) -> Floats:
        radio = scenario.radio
        if radio.snr_db is not None:
            return 10 ** (per_device(scenario, "radio.snr_db") / 10) * self._nominal_noise_w / self.power_w
        if radio.path_gain is not None:
            return per_device(scenario, "radio.path_gain")
        distance_m = per_device(scenario, "radio.distance_m")
        return 10 ** (-radio.path_loss_db / 10) * distance_m**-radio.path_loss_exponent
