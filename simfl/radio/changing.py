"""OFDMA at a Shannon rate that changes during an upload, because its device moves or other cells interfere."""

import math
from dataclasses import dataclass

import numpy as np

from simfl.physics import Floats
from simfl.radio.adaptive import longest_airtime_s
from simfl.radio.coding import Coding
from simfl.radio.links import Links
from simfl.radio.medium import SILENT, Span, Transmission, Upload
from simfl.radio.orthogonal import NEGLIGIBLE_SHARE, Ofdma
from simfl.scenario.sections.radio import Radio

PERIODS_IN_A_STEP = 0.1
"""A fade is held for this part of the shortest Doppler period."""

STEPS = 128
"""The steps of a window, whose fades are worked out together. Mean gains are those at the start of the window."""

MARGIN = 4.0
"""A sender saves power only if its deadline leaves this many times the airtime that it expects."""

TIE = 1e-12


@dataclass(slots=True)
class _Sender:
    """An upload on the air."""

    cell: int
    power_w: float
    start_s: float
    stop_s: float
    """When it would end unfinished, with `cause` as its outcome."""

    cause: str
    left_nats: float
    window: int = -1
    means: Floats | None = None
    fades: Floats | None = None
    fade_s: float = 0.0
    """The integral of its fade over time."""


class Changing(Ofdma):
    """Each cell has the whole band, and shares that would overfill it shrink in proportion.

    Uploads hop over the band, so an upload meets its share of the mean power that arrives from other cells' senders:
    rate = W · log₂(1 + P·g·fade / (noise on W + share · Σ P'·g')).
    """

    def __init__(self, links: Links, coding: Coding, radio: Radio, cohort: int) -> None:
        super().__init__(links, coding, cohort)
        self._radio, self._now_s, self.equal_share = radio, 0.0, min(1.0, links.cells / cohort)
        self._step_s = PERIODS_IN_A_STEP / max(links.doppler_hz.max(), 1e-30)
        self._senders: dict[Upload, _Sender] = {}

    def start(self, upload: Upload, now_s: float) -> Transmission | None:
        if not (upload.share > NEGLIGIBLE_SHARE and (power_w := self._power_w(upload, now_s))):
            return SILENT
        longest_s = float(longest_airtime_s(self._radio, sum(upload.layer_bits)))
        lasts_s, cause = min((longest_s, "outage"), (upload.battery_j / (power_w + upload.idle_w), "battery"))
        nats = math.log(2) * sum(upload.layer_bits)
        self._senders[upload] = _Sender(upload.cell, power_w, now_s, now_s + lasts_s, cause, nats)
        self._now_s, self.busy = now_s, True
        return None

    def withdraw(self, upload: Upload, now_s: float) -> Transmission | None:
        return self._end(upload, now_s, "") if upload in self._senders else None

    def energy_j(self, upload: Upload, now_s: float) -> float:
        sender = self._senders.get(upload)
        return sender.power_w * (now_s - sender.start_s) if sender else 0.0

    def advance(self, until_s: float) -> float:
        senders = self._senders
        limit_s = min(until_s, *(sender.stop_s for sender in senders.values()))
        while self._now_s < limit_s and all(sender.left_nats for sender in senders.values()):
            self._send_in_one_window(limit_s)
        for upload, sender in sorted(senders.items(), key=lambda pair: pair[0].rank):
            if not sender.left_nats or sender.stop_s <= self._now_s:
                self.settled.append((upload, self._end(upload, self._now_s, sender.cause if sender.left_nats else "")))
        return self._now_s

    def _power_w(self, upload: Upload, now_s: float) -> float:
        """Give the power that the coding would choose without interference, or 0 if the upload is hopeless.

        A fade that moves is taken at its mean. A sender that has little time to spare uses all its power.
        """
        moves = self.links.fades.during(upload.device, np.array([now_s])) is not None
        upload.fade = 1.0 if moves else self.links.fades.at_upload(upload.device, now_s, upload.fade_at_dispatch)
        sent = self.coding.send(upload, now_s)
        if sent.outcome:
            return upload.power_w if moves else 0.0
        return upload.power_w if now_s + MARGIN * sent.airtime_s > upload.deadline_s else sent.power_w

    def _send_in_one_window(self, limit_s: float) -> None:
        """Go on to the limit, to the end of the window or to the end of an upload, whichever is first."""
        window = int(self._now_s / (STEPS * self._step_s) * (1 + TIE))
        edges_s = (window * STEPS + np.arange(STEPS + 1, dtype=np.float64)) * self._step_s
        rates, fades = self._rates(window, edges_s)
        senders = list(self._senders.values())
        left_nats = np.array([sender.left_nats for sender in senders])
        edges_s[0] = self._now_s
        edges_s = np.clip(edges_s, self._now_s, limit_s)
        carried = np.cumsum(rates * np.diff(edges_s), axis=1)
        end_s = edges_s.item(-1)
        for place in np.flatnonzero(carried[:, -1] >= left_nats):
            end_s = min(end_s, float(np.interp(left_nats[place], np.append(0, carried[place]), edges_s)))
        lengths_s = np.diff(np.minimum(edges_s, end_s))
        for sender, rate, fade in zip(senders, rates, fades, strict=True):
            left = sender.left_nats - rate @ lengths_s
            sender.left_nats = left if left > TIE * end_s * rate.max() else 0.0
            sender.fade_s += fade @ lengths_s
        self._now_s = end_s

    def _rates(self, window: int, edges_s: Floats) -> tuple[Floats, Floats]:
        """Give each sender's rate, in nats a second, and its fade, for each step of a window."""
        links, senders = self.links, self._senders
        for upload, sender in senders.items():
            if sender.window != window:
                [sender.means] = links.gains_to_cells(np.array([upload.device]), max(edges_s[0], sender.start_s))
                fades = links.fades.during(upload.device, edges_s[:-1])
                sender.fades, sender.window = np.full(STEPS, upload.fade) if fades is None else fades, window
        cells, shares = np.array([sender.cell for sender in senders.values()]), np.array([up.share for up in senders])
        shares /= np.maximum(np.bincount(cells, shares), 1)[cells]
        heard_w = np.array([sender.power_w * sender.means for sender in senders.values()])  # type: ignore[operator]
        own = cells[:, None] == np.arange(links.cells)
        bands_hz, fades = shares * links.bandwidth_hz, np.array([sender.fades for sender in senders.values()])
        sinrs = heard_w[own] / (links.noise_on(bands_hz) + shares * (heard_w * ~own).sum(axis=0)[cells])
        return bands_hz[:, None] * np.log1p(sinrs[:, None] * fades), fades

    def _end(self, upload: Upload, now_s: float, outcome: str) -> Transmission:
        sender, links = self._senders.pop(upload), self.links
        self.busy, airtime_s, done = bool(self._senders), now_s - sender.start_s, int(not sender.left_nats)
        upload.fade = sender.fade_s / airtime_s if airtime_s else math.nan
        received_w = sender.power_w * links.mean_gain_at(upload.device, sender.start_s)
        return Transmission(
            airtime_s=0.0,
            power_w=sender.power_w,
            mean_snr=received_w / links.noise_on(upload.bandwidth_hz),
            threshold=math.nan,
            bits=sum(upload.layer_bits) - sender.left_nats / math.log(2),
            attempts=done,
            passed=done,
            layers=done * len(upload.layer_bits),
            probabilities=[math.nan] * len(upload.layer_bits),
            spans=(Span("upload", now_s, sender.power_w * airtime_s, 0, "done" if done else "cut"),),
            outcome=outcome,
        )
