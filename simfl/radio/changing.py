"""OFDMA at a Shannon rate that changes during an upload, because its device moves or other cells interfere."""

import math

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

RATES_AT_ONCE = 2048
"""Rates are worked out ahead for this many steps of all senders together. Those past an upload's end are wasted."""

MARGIN = 4.0
"""A sender saves power only if its deadline leaves this many times the airtime that it expects."""

TIE = 1e-12
"""Times that differ by less than this part of themselves are equal."""


def _sender_type(cells: int) -> np.dtype:
    """Give the fields of an upload on the air."""
    return np.dtype(
        [
            ("cell", "i8"),
            ("share", "f8"),
            ("power_w", "f8"),
            ("start_s", "f8"),
            ("stop_s", "f8"),  # When it would end unfinished.
            ("runs_empty", "i8"),  # Whether its battery is what would end it then, or else the longest airtime.
            ("start_gain", "f8"),  # Its mean gain to the strongest cell at the start.
            ("left_nats", "f8"),
            ("fade_s", "f8"),  # The integral of its fade over time.
            ("window", "f8"),  # The window for which the next two hold, or −1.
            ("heard_w", "f8", (cells,)),  # The mean power that each base station gets from it.
            ("fades", "f8", (STEPS,)),
        ]
    )


class Changing(Ofdma):
    """Each cell has the whole band, and shares that would overfill it shrink in proportion.

    Uploads hop over the band, so an upload meets its share of the mean power that arrives from other cells' senders:
    rate = W · log₂(1 + P·g·fade / (noise on W + share · Σ P'·g')).
    """

    def __init__(self, links: Links, coding: Coding, radio: Radio, cohort: int) -> None:
        super().__init__(links, coding, cohort)
        self._radio, self._now_s, self.equal_share = radio, 0.0, min(1.0, links.cells / cohort)
        self._step_s = PERIODS_IN_A_STEP / max(links.doppler_hz.max(), 1e-30)
        self._uploads: list[Upload] = []
        self._senders = np.empty(1, _sender_type(links.cells))
        """A row for each of `_uploads`, and then rows to spare."""

    def start(self, upload: Upload, now_s: float) -> Transmission | None:
        if not (upload.share > NEGLIGIBLE_SHARE and (power_w := self._power_w(upload, now_s))):
            return SILENT
        bits, battery_s = sum(upload.layer_bits), upload.battery_j / (power_w + upload.idle_w)
        longest_s = float(longest_airtime_s(self._radio, bits))
        [gains] = self.links.gains_to_cells(np.array([upload.device]), now_s)
        if len(self._uploads) == len(self._senders):
            self._senders = np.resize(self._senders, 2 * len(self._senders))
        times = (now_s, now_s + min(longest_s, battery_s), battery_s <= longest_s)
        progress = (gains.max(), math.log(2) * bits, 0.0, -1, power_w * gains, upload.fade)
        self._senders[len(self._uploads)] = (upload.cell, upload.share, power_w, *times, *progress)
        self._uploads.append(upload)
        self._now_s, self.busy = now_s, True
        return None

    def withdraw(self, upload: Upload, now_s: float) -> Transmission | None:
        return self._end(upload, now_s, stopped=True) if upload in self._uploads else None

    def energy_j(self, upload: Upload, now_s: float) -> float:
        if upload not in self._uploads:
            return 0.0
        sender = self._senders[self._uploads.index(upload)]
        return float(sender["power_w"] * (now_s - sender["start_s"]))

    def advance(self, until_s: float) -> float:
        senders = self._senders[: len(self._uploads)]
        limit_s = min(until_s, senders["stop_s"].min().item())
        while self._now_s < limit_s and senders["left_nats"].all():
            self._send_for_some_steps(senders, limit_s)
        ended = np.flatnonzero((senders["left_nats"] == 0) | (senders["stop_s"] <= self._now_s))
        for upload in sorted((self._uploads[place] for place in ended), key=lambda upload: upload.rank):
            self.settled.append((upload, self._end(upload, self._now_s, stopped=False)))
        return self._now_s

    def _power_w(self, upload: Upload, now_s: float) -> float:
        """Give the power that the coding would choose without interference, or 0 if the upload is hopeless.

        A fade that moves is taken at its mean. A sender that has little time to spare uses all its power.
        """
        moves = self.links.fades.moves(upload.device)
        upload.fade = 1.0 if moves else self.links.fades.at_upload(upload.device, now_s, upload.fade_at_dispatch)
        sent = self.coding.send(upload, now_s)
        if sent.outcome:
            return upload.power_w if moves else 0.0
        return upload.power_w if now_s + MARGIN * sent.airtime_s > upload.deadline_s else sent.power_w

    def _send_for_some_steps(self, senders: np.ndarray, limit_s: float) -> None:
        """Go on for some steps of one window, but not past the limit or the end of an upload."""
        step = int(self._now_s / self._step_s * (1 + TIE))
        window, first = divmod(step, STEPS)
        self._enter(senders, window)
        steps = min(STEPS - first, RATES_AT_ONCE // len(senders), (limit_s - self._now_s) / self._step_s + 1)
        fades = senders["fades"][:, first : first + max(int(steps), 1)]
        edges_s = np.minimum((step + np.arange(fades.shape[1] + 1.0)) * self._step_s, limit_s)
        edges_s[0] = self._now_s
        rates = self._rates(senders, fades)
        end_s = _first_end_s(rates, edges_s, senders["left_nats"])
        lengths_s = np.diff(np.minimum(edges_s, end_s))
        left_nats = senders["left_nats"] - rates @ lengths_s
        senders["left_nats"] = np.where(left_nats > TIE * end_s * rates.max(axis=1), left_nats, 0.0)
        senders["fade_s"] += fades @ lengths_s
        self._now_s = end_s

    def _enter(self, senders: np.ndarray, window: int) -> None:
        """Bring every sender's mean gains and fades to a window."""
        behind = np.flatnonzero(senders["window"] != window)
        if not len(behind):
            return
        times_s = (window * STEPS + np.arange(STEPS, dtype=np.float64)) * self._step_s
        if len(earlier := behind[senders["start_s"][behind] < times_s[0]]):
            gains = self.links.gains_to_cells(np.array([self._uploads[place].device for place in earlier]), times_s[0])
            senders["heard_w"][earlier] = senders["power_w"][earlier, None] * gains
        for place in behind:
            if self.links.fades.moves(device := self._uploads[place].device):
                senders["fades"][place] = self.links.fades.during(device, times_s)
        senders["window"] = window

    def _rates(self, senders: np.ndarray, fades: Floats) -> Floats:
        """Give each sender's rate, in nats a second, under each of its fades."""
        links, cells, heard_w = self.links, senders["cell"], senders["heard_w"]
        shares = senders["share"] / np.maximum(np.bincount(cells, senders["share"]), 1)[cells]
        bands_hz, own = shares * links.bandwidth_hz, cells[:, None] == np.arange(links.cells)
        sinrs = heard_w[own] / (links.noise_on(bands_hz) + shares * (heard_w * ~own).sum(axis=0)[cells])
        return bands_hz[:, None] * np.log1p(sinrs[:, None] * fades)

    def _end(self, upload: Upload, now_s: float, stopped: bool) -> Transmission:
        """Take an upload off the air. If the engine has `stopped` it, the engine knows its outcome."""
        place, count = self._uploads.index(upload), len(self._uploads)
        _, _, power_w, start_s, _, runs_empty, start_gain, left_nats, fade_s, *_ = self._senders[place].item()
        self._senders[place : count - 1] = self._senders[place + 1 : count]
        del self._uploads[place]
        self.busy, airtime_s, done = bool(self._uploads), now_s - start_s, int(not left_nats)
        upload.fade = fade_s / airtime_s if airtime_s else math.nan
        return Transmission(
            airtime_s=0.0,
            power_w=power_w,
            mean_snr=power_w * start_gain / self.links.noise_on(upload.bandwidth_hz),
            threshold=math.nan,
            bits=sum(upload.layer_bits) - left_nats / math.log(2),
            attempts=done,
            passed=done,
            layers=done * len(upload.layer_bits),
            probabilities=[math.nan] * len(upload.layer_bits),
            spans=(Span("upload", now_s, power_w * airtime_s, 0, "done" if done else "cut"),),
            outcome="" if done or stopped else "battery" if runs_empty else "outage",
        )


def _first_end_s(rates: Floats, edges_s: Floats, left_nats: Floats) -> float:
    """Give the time at which the first sender has sent all, at a rate for each step, or else the last step's end."""
    lengths_s = np.diff(edges_s)
    carried = np.cumsum(rates * lengths_s, axis=1)
    done = carried >= left_nats[:, None]
    if not done[:, -1].any():
        return edges_s.item(-1)
    step = done.any(axis=0).argmax()
    carried, left_nats = carried[done[:, step]], left_nats[done[:, step]]
    before = carried[:, step - 1] if step else 0.0
    ends_s = lengths_s[step] / (carried[:, step] - before) * (left_nats - before) + edges_s[step]
    return min(ends_s.min().item(), edges_s.item(step + 1))
