"""Access in which a cohort sends at one time on the whole band, so that its devices wait for each other."""

import math
from dataclasses import dataclass

import numpy as np

from simfl.physics import Floats
from simfl.radio.links import Links
from simfl.radio.medium import SILENT, Medium, Span, Transmission, Upload

TIE = 1e-12
"""Times that differ by less than this part of themselves are equal."""


@dataclass
class Burst:
    """A common upload. Arrays have one entry for each of its senders."""

    senders: list[Upload]
    airtime_s: float
    powers_w: Floats
    mean_snrs: Floats
    """At those powers, on the whole band."""


NO_BURST = Burst([], 0.0, np.empty(0), np.empty(0))


class Aligned(Medium):
    """The burst starts once every device is ready or has dropped out, or at the last moment that the deadline allows.

    Whoever is not ready by then stays silent. A kind of access says how to `plan` a burst and how to `receive` it.
    """

    def __init__(self, links: Links) -> None:
        super().__init__(links)
        self.noise_w = links.noise_on(links.bandwidth_hz)
        self._training: set[Upload] = set()
        self._ready: dict[Upload, float] = {}
        """Each upload that has started, with the time at which it did."""

        self._burst: Burst | None = None
        self._start_s = self._deadline_s = math.inf
        self._on_air: dict[Upload, int] = {}
        """Each sender that has not stopped, with its place in the burst."""

        self._ends_s = np.empty(0)

    def plan(self, ready: list[Upload], now_s: float, limit_s: float) -> Burst:
        """Choose who sends, in the order of decoding, and with what power, in a burst no longer than the limit."""
        raise NotImplementedError

    def receive(self, burst: Burst, sent: Floats) -> list[Transmission]:
        """Say what arrives of each sender, given the part of the burst for which it was on the air."""
        raise NotImplementedError

    def burst_s(self, now_s: float) -> float:
        """Give the length that a burst of the devices that are ready would have now."""
        return self._plan_at(now_s).airtime_s

    def expect(self, uploads: list[Upload]) -> None:
        self._training, self._ready, self._burst = set(uploads), {}, None
        self._start_s, self._deadline_s = math.inf, uploads[0].deadline_s

    def start(self, upload: Upload, now_s: float) -> Transmission | None:
        self._training.discard(upload)
        if self._burst is not None:
            return SILENT
        self._ready[upload] = now_s
        self._choose_start(now_s)
        return None

    def withdraw(self, upload: Upload, now_s: float) -> Transmission | None:
        if upload in self._on_air:
            return self._cut(upload, now_s, "")
        if self._burst is None:
            self._training.discard(upload)
            self._ready.pop(upload, None)
            self._choose_start(now_s)
        return None

    def advance(self, until_s: float) -> float:
        if self._burst is None:
            if self._start_s > until_s:
                return until_s
            self._begin()
            return self._start_s
        upload = min(self._on_air, key=lambda sender: self._ends_s[self._on_air[sender]])
        end_s, airtime_s = self._ends_s.item(self._on_air[upload]), self._burst.airtime_s
        if end_s > until_s * (1 + TIE):
            return until_s
        if end_s < self._start_s + airtime_s:
            self.settled.append((upload, self._cut(upload, end_s, "battery")))
        else:
            parts = np.where(self._ends_s == end_s, 1.0, (self._ends_s - self._start_s) / airtime_s)
            received = self.receive(self._burst, parts)
            for sender, place in self._on_air.items():
                self.settled.append((sender, received[place]._replace(spans=self._spans(place, "done"))))
            self._on_air, self.busy = {}, False
        return min(end_s, until_s)

    def energy_j(self, upload: Upload, now_s: float) -> float:
        if self._burst is None or upload not in self._on_air:
            return 0.0
        return self._burst.powers_w.item(self._on_air[upload]) * (now_s - self._start_s)

    def full_power(self, ready: list[Upload], now_s: float) -> tuple[Floats, Floats, Floats]:
        """Give each upload's highest power, its mean SNR at that power on the whole band, and its fade."""
        devices, powers_w, fades = map(np.array, zip(*((up.device, up.power_w, up.fade) for up in ready), strict=True))
        return powers_w, powers_w * self.links.mean_gains(devices, now_s) / self.noise_w, fades

    def _choose_start(self, now_s: float) -> None:
        self._start_s = math.inf
        if self._ready and not self._training:
            self._start_s = now_s
        elif self._ready and self._deadline_s < math.inf:
            self._start_s = max(self._deadline_s - self.burst_s(now_s), now_s)
        self.busy = self._start_s < math.inf

    def _plan_at(self, now_s: float) -> Burst:
        for upload in self._ready:
            upload.fade = self.links.fades.at_upload(upload.device, now_s, upload.fade_at_dispatch)
        return self.plan(list(self._ready), now_s, self._deadline_s * (1 + TIE / 2) - now_s)

    def _begin(self) -> None:
        start_s = self._start_s
        burst = self._burst = self._plan_at(start_s)
        self._on_air = {upload: place for place, upload in enumerate(burst.senders)}
        self.settled += [(upload, SILENT) for upload in self._ready if upload not in self._on_air]
        left_j = [up.battery_j - up.idle_w * (start_s - self._ready[up]) for up in burst.senders]
        lasts_s = np.maximum(left_j, 0) / (burst.powers_w + [upload.idle_w for upload in burst.senders])
        self._ends_s = start_s + np.minimum(lasts_s, burst.airtime_s)
        self.busy = bool(self._on_air)

    def _cut(self, upload: Upload, now_s: float, outcome: str) -> Transmission:
        assert self._burst is not None
        place = self._on_air.pop(upload)
        self._ends_s[place], self.busy = now_s, bool(self._on_air)
        return SILENT._replace(
            power_w=self._burst.powers_w.item(place),
            mean_snr=self._burst.mean_snrs.item(place),
            bits=sum(upload.layer_bits) * (now_s - self._start_s) / self._burst.airtime_s,
            spans=self._spans(place, "cut"),
            outcome=outcome,
        )

    def _spans(self, place: int, result: str) -> tuple[Span, ...]:
        assert self._burst is not None
        end_s = self._ends_s.item(place)
        energy_j = self._burst.powers_w.item(place) * (end_s - self._start_s)
        upload = Span("upload", end_s, energy_j, result=result)
        waited = self._ready[self._burst.senders[place]] < self._start_s
        return (Span("wait", self._start_s, 0.0), upload) if waited else (upload,)
