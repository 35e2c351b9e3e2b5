"""A downlink that takes its time from the link, and can fail."""

import math
from collections import Counter

import numpy as np

from simfl.physics import Floats, fading
from simfl.radio.downlink import Downlink, Download
from simfl.radio.fades import rician_k_of
from simfl.radio.links import Links
from simfl.randomness import uniform_pair
from simfl.scenario.draws import Draws
from simfl.scenario.sections.radio import Radio


class Broadcast(Downlink):
    """The base station has a band as wide as the uplink's, and every other one sends on it all the time.

    Each device takes the model at the Shannon rate that its link carries in all but the worst fades, which have the
    chance `radio.downlink_outage`. Every attempt meets a new fade. Devices that are dispatched together hear one
    broadcast; where they are not, each has an equal share of the band and of the power.
    """

    def __init__(self, radio: Radio, bits: float, draws: Draws, links: Links, share: float) -> None:
        super().__init__(radio, bits, draws)
        self._links, self._seed, self._bits_per_hz = links, draws.seed, bits / (share * links.bandwidth_hz)
        self._station_w, self._attempts = radio.station_power_w or 0.0, radio.downlink_attempts
        self._outage = 0.0 if radio.fading == "none" else radio.downlink_outage
        self._least_fade = fading.quantile(self._outage, rician_k_of(radio)) if self._outage else 1.0
        self._tries = Counter[int]()

    def expected_s(self, devices: np.ndarray, now_s: float) -> Floats:
        """Give the time of one attempt, as most downloads take no more."""
        heard_w = np.sort(self._station_w * self._links.gains_to_cells(devices, now_s), axis=1)
        sinrs = heard_w[:, -1] / (self._links.noise_on(self._links.bandwidth_hz) + heard_w[:, :-1].sum(axis=1))
        return self._bits_per_hz * math.log(2) / np.log1p(sinrs * self._least_fade)

    def send(self, devices: list[int], now_s: float) -> list[Download]:
        downloads = []
        for device, attempt_s in zip(devices, self.expected_s(np.array(devices), now_s).tolist(), strict=True):
            attempts, arrived = 0, False
            while not arrived and attempts < self._attempts:
                attempts, self._tries[device] = attempts + 1, self._tries[device] + 1
                arrived = uniform_pair(self._seed, b"downlink", device, self._tries[device])[0] > self._outage
            downloads.append(Download(attempt_s, attempts, arrived, self._power_w.item(device)))
        return downloads
