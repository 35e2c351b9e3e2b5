"""The link budget: SNR = power × mean gain × fade / noise."""

from typing import Any

import numpy as np

from simfl.logbook import Entry
from simfl.physics import Floats
from simfl.radio.fades import Fades, MeasuredFades, choose_fades
from simfl.radio.users_channel import UsersChannel
from simfl.randomness import generator
from simfl.scenario.draws import Draws
from simfl.scenario.sections.radio import Radio


class Links:
    """The band, its noise, and each device's power, mean gain and fades."""

    cells = 1

    def __init__(self, radio: Radio, cohort: int, draws: Draws, logs: list[Entry]) -> None:
        """An SNR that the scenario states is for one of `cohort` equal shares of the band."""
        self.bandwidth_hz = radio.bandwidth_hz
        self.noise_w = radio.noise_w or 0.0
        self.noise_w_per_hz = 0.0 if radio.noise_dbm_per_hz is None else 10 ** (radio.noise_dbm_per_hz / 10 - 3)
        self.power_w = draws.of(radio, "power_w")
        self.distance_m = draws.of(radio, "distance_m")
        self.fades: Fades = choose_fades(radio, draws)
        self.shadowing_db: Floats = np.broadcast_to(0.0, draws.devices)
        self._nominal_noise_w = self.noise_on(radio.bandwidth_hz / cohort)
        if isinstance(self.fades, MeasuredFades):
            self.mean_gain = self.fades.mean_snr * self._nominal_noise_w / self.power_w
        else:
            if radio.shadowing_db:
                self.shadowing_db = generator(draws.seed, "shadowing").normal(0, radio.shadowing_db, draws.devices)
            self.mean_gain = self._path_gain(radio, draws) * 10 ** (self.shadowing_db / 10)
        if radio.channel is not None:
            self.fades = UsersChannel(radio.channel, self, draws.seed, logs)

    def mean_gains(self, devices: np.ndarray, time_s: float) -> Floats:
        """Give the mean gain from each of these devices to the cell that serves it."""
        return self.mean_gain[devices]

    def cells_of(self, devices: np.ndarray, time_s: float) -> np.ndarray:
        """Give the cell that serves each of these devices."""
        return np.zeros(len(devices), np.int64)

    def noise_on(self, bandwidth_hz: Any) -> Any:
        """Give the noise power in watts on a part of the band."""
        return self.noise_w or self.noise_w_per_hz * bandwidth_hz

    def shannon_bps(self, gain: Floats, power_w: Floats, share: Floats) -> Floats:
        """Give W · log₂(1 + SNR) on a share of the band."""
        bandwidth_hz = np.maximum(share, 1e-100) * self.bandwidth_hz
        return bandwidth_hz * np.log1p(power_w * gain / self.noise_on(bandwidth_hz)) / np.log(2)

    def device_columns(self) -> dict[str, np.ndarray]:
        """Give its columns of the `devices` table."""
        return {
            "power_w": self.power_w,
            "mean_snr_db": 10 * np.log10(self.power_w * self.mean_gain / self._nominal_noise_w),
            "shadowing_db": self.shadowing_db,
        }

    def _path_gain(self, radio: Radio, draws: Draws) -> Floats:
        if radio.snr_db is not None:
            return 10 ** (draws.of(radio, "snr_db") / 10) * self._nominal_noise_w / self.power_w
        if radio.path_gain is not None:
            return draws.of(radio, "path_gain")
        return 10 ** (-radio.path_loss_db / 10) * self.distance_m**-radio.path_loss_exponent
