"""How an update is put on the air, and what a share of the band is worth to its sender."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from simfl.errors import InputError
from simfl.physics import Floats
from simfl.radio.links import Links
from simfl.radio.medium import SILENT, Transmission, Upload
from simfl.scenario.power_split import split_faults
from simfl.scenario.sections.radio import Radio
from simfl.workload import Workload


class Demand(NamedTuple):
    """What is known of a cohort's uploads when the band is shared out. One entry per device."""

    bits: Floats
    gain: Floats
    power_w: Floats
    time_left_s: Floats


class BandProblem(NamedTuple):
    """Minimise Σ exp(log_cost(shares)) over shares that sum to 1 and are at least `floors`."""

    log_cost: Callable[[Floats], Floats]
    """Elementwise on shape (..., devices)."""

    floors: Floats
    delivery: Callable[[Floats], float] | None = None
    """How many updates get through, roughly, where the cost alone can be blind to that."""


class Coding(Protocol):
    knows_fade: bool
    """Whether sender and policies know the current fade, or only the mean gain."""

    def send(self, upload: Upload, now_s: float) -> Transmission:
        """Settle an upload on its own share, under the fade that it meets."""

    def upload_s(self, bits: Floats, gain: Floats, power_w: Floats, share: Floats) -> Floats:
        """Estimate for a planner how long uploads would be on the air."""

    def band_problem(self, demand: Demand) -> BandProblem: ...


class FixedRate:
    """Layers on top of each other at full power, or the whole model as one layer in the same airtime."""

    knows_fade = False

    def __init__(self, radio: Radio, channel: Links, workload: Workload, cohort: int, superposed: bool) -> None:
        from simfl.physics import sic  # Only these codings pay for importing numba.

        self._sic, self._channel, self._airtime_s = sic, channel, radio.airtime_s
        self._layers = len(workload.layer_bits)
        self._coded_layers = self._layers if superposed else 1
        self._nats_per_hz = math.log1p(radio.threshold or 0) / cohort
        self._optimise = not (superposed and isinstance(radio.power_split, list))
        self._split = np.empty(self._coded_layers) if self._optimise else np.array(radio.power_split, float)
        self._least_fades = np.empty(self._coded_layers)
        if not self._optimise:
            nats = self._nats_per_hz_of(max(workload.layer_bits)) * (1 if radio.access == "tdma" else cohort)
            for fault in split_faults("radio.power_split", radio.power_split, self._layers, _threshold(nats)):
                raise InputError(fault)
            self._split /= self._split.sum()

    def _nats_per_hz_of(self, coded_bits: Any) -> Any:
        """log(1 + threshold) if the coded layer had the whole band."""
        if self._airtime_s:
            return coded_bits * math.log(2) / (self._channel.bandwidth_hz * self._airtime_s)
        return self._nats_per_hz * self._layers / self._coded_layers

    def upload_s(self, bits: Floats, gain: Floats, power_w: Floats, share: Floats) -> Floats:
        coded_bits = bits / self._coded_layers
        return coded_bits * math.log(2) / (self._channel.bandwidth_hz * self._nats_per_hz_of(coded_bits))

    def send(self, upload: Upload, now_s: float) -> Transmission:
        device, layer_bits, share, fade = upload.device, upload.layer_bits, upload.share, upload.fade
        channel, coded_layers = self._channel, self._coded_layers
        # Superposed layers share one rate, so each is padded to the longest.
        coded_bits = max(layer_bits) if coded_layers > 1 else sum(layer_bits)
        nats = self._nats_per_hz_of(coded_bits)
        airtime_s = self._airtime_s or coded_bits * math.log(2) / (channel.bandwidth_hz * nats)
        threshold = _threshold(nats / share)
        power_w = upload.power_w
        snr = power_w * channel.mean_gain.item(device) / channel.noise_on(share * channel.bandwidth_hz)
        passed = self._sic.receive(threshold, snr, fade, self._optimise, self._split, self._least_fades)
        chances = channel.fades.chance_above(device, self._least_fades.tolist())
        chances *= self._layers // coded_layers
        attempts, layers = min(passed + 1, coded_layers), len(layer_bits) if passed == coded_layers else passed
        return Transmission(airtime_s, power_w, snr, threshold, sum(layer_bits), attempts, passed, layers, chances)

    def band_problem(self, demand: Demand) -> BandProblem:
        channel, nats = self._channel, self._nats_per_hz_of(demand.bits / self._coded_layers)
        received_w = demand.power_w * demand.gain

        def log_cost(shares: Floats) -> Floats:
            snrs = np.broadcast_to(received_w / channel.noise_on(shares * channel.bandwidth_hz), shares.shape)
            thresholds = np.expm1(nats / shares)
            losses = self._sic.log_losses(thresholds.ravel(), snrs.ravel(), self._optimise, self._split)
            return losses.reshape(shares.shape)

        def delivery(shares: Floats) -> float:
            """Σ over devices of (the mean of 1/p_l² over layers)^(−1/2)."""
            return np.exp(-np.logaddexp(0, log_cost(shares) - math.log(self._coded_layers)) / 2).sum()

        return BandProblem(log_cost, np.zeros(len(demand.gain)), delivery)


def _threshold(nats: float) -> float:
    return math.expm1(nats) if nats < 700 else math.inf


class Adaptive:
    """The rate and power that minimise σ·airtime + (1 − σ)·energy at the known gain, under cap and time limit."""

    knows_fade = True

    def __init__(self, radio: Radio, channel: Links, time_weight: float) -> None:
        from simfl.physics import rate  # Only this coding pays for importing SciPy.

        self._rate, self._channel, self._max_airtime_s = rate, channel, radio.max_airtime_s
        self._time_weight = time_weight

    def _plan(self, demand: Any, shares: Any, holds_power: bool = False) -> tuple[Any, Any]:
        """Airtime and power, which may break the limits if the upload is impossible."""
        bandwidth_hz = shares * self._channel.bandwidth_hz
        noise_w = self._channel.noise_on(bandwidth_hz) / demand.gain
        nats_per_hz = demand.bits * math.log(2) / bandwidth_hz
        least = nats_per_hz / demand.time_left_s
        efficiency = self._rate.best_efficiency(
            noise_w, demand.power_w, least, 1.0 if holds_power else self._time_weight
        )
        return nats_per_hz / efficiency, noise_w * np.expm1(np.minimum(efficiency, 600))

    def upload_s(self, bits: Floats, gain: Floats, power_w: Floats, share: Floats) -> Floats:
        return bits / self._channel.shannon_bps(gain, power_w, share)

    def send(self, upload: Upload, now_s: float) -> Transmission:
        device, layer_bits, share, fade = upload.device, upload.layer_bits, upload.share, upload.fade
        channel, limit_s = self._channel, min(upload.deadline_s - now_s, self._max_airtime_s)
        if limit_s <= 0:
            return SILENT
        mean_gain, cap_w = channel.mean_gain.item(device), upload.power_w
        demand = Demand(sum(layer_bits), mean_gain * fade, cap_w, limit_s)  # type: ignore[arg-type]
        airtime_s, power_w = map(float, self._plan(demand, share, upload.holds_power))
        if airtime_s > limit_s * (1 + 1e-9) or power_w > cap_w * (1 + 1e-9):
            return SILENT
        snr = power_w * mean_gain / channel.noise_on(share * channel.bandwidth_hz)
        unknown = [math.nan] * len(layer_bits)
        airtime_s, power_w = min(airtime_s, limit_s), min(power_w, cap_w)
        return Transmission(airtime_s, power_w, snr, snr * fade, sum(layer_bits), 1, 1, len(layer_bits), unknown)

    def band_problem(self, demand: Demand) -> BandProblem:
        channel, weight = self._channel, self._time_weight
        demand = demand._replace(time_left_s=np.clip(demand.time_left_s, 1e-100, self._max_airtime_s))

        def log_cost(shares: Floats) -> Floats:
            airtime_s, power_w = self._plan(demand, shares)
            return np.log(airtime_s * (weight + (1 - weight) * power_w))

        least_hz = self._rate.least_bandwidth(
            demand.bits * math.log(2) / demand.time_left_s,
            demand.power_w * demand.gain,
            channel.noise_w,
            channel.noise_w_per_hz,
        )
        return BandProblem(log_cost, least_hz / channel.bandwidth_hz * (1 + 1e-9))


def choose_coding(radio: Radio, links: Links, workload: Workload, cohort: int, time_weight: float) -> Coding:
    if radio.coding == "adaptive":
        return Adaptive(radio, links, time_weight)
    return FixedRate(radio, links, workload, cohort, superposed=radio.coding == "superposition")
