"""The life of an update: what it does in turn, and the SimPy process that times, stops and records it."""

from collections import deque
from collections.abc import Generator, Iterator
from math import inf

import simpy

from simfl.cell.state import Cell
from simfl.engine.job import Job
from simfl.engine.pool import Pool
from simfl.learning.interface import Learner
from simfl.trace.columns import ACTIVITIES, RESULTS
from simfl.trace.recorder import Recorder

DOWNLOAD, COMPUTE, QPU, WAIT, UPLOAD, QUEUE, DECODE, IDLE = range(len(ACTIVITIES))
DONE, FAILED, CUT = range(len(RESULTS))

NEGLIGIBLE_SHARE = 1e-30
TIE = 1e-12
"""A span that ends at its limit, to this relative precision of the clock, is in time."""

Step = tuple[int, float | simpy.Event, float]
"""An activity, its length in seconds or the event that ends it, and the power that the device draws."""


class Lives:
    """Runs jobs, and puts each in `ended` when it is over."""

    def __init__(self, env: simpy.Environment, cell: Cell, learner: Learner, recorder: Recorder) -> None:
        self._env, self._cell, self._learner = env, cell, learner
        self._pack_span, self._append_span = recorder.spans.pack, recorder.spans.append
        self._band = Pool(env, 1) if cell.channel.takes_turns else None
        self._decoders = Pool(env, cell.scenario.server.decoders)
        self._decode_time_s = cell.scenario.server.decode_time_s
        self.ended: deque[Job] = deque()
        self.bits = 0.0

    def _steps(self, job: Job) -> Iterator[Step]:
        cell, fleet, device = self._cell, self._cell.fleet, job.device
        idle_w = fleet.idle_power_w.item(device)

        if download_s := fleet.download_s.item(device):
            yield DOWNLOAD, download_s, idle_w + fleet.download_power_w.item(device)
        yield COMPUTE, job.cycles / job.frequency_hz, fleet.capacitance.item(device) * job.frequency_hz**3
        if qpu_s := fleet.qpu_s.item(device):
            yield QPU, qpu_s, fleet.qpu_power_w

        trained = self._learner.train(job.update, device, job.index, job.round)
        layer_bits, job.local_loss, job.local_accuracy, job.diverged = trained
        bits = sum(layer_bits)
        cell.report(device, bits, job.local_loss, job.local_accuracy)
        if not bits:
            job.outcome = "unfinished" if job.diverged else "skipped"
            return

        if self._band and (turn := self._band.claim(job)):
            yield WAIT, turn, idle_w
        now_s = self._env.now
        job.fade = cell.channel.fades.at_upload(device, now_s, job.fade_at_dispatch)
        sent = job.share > NEGLIGIBLE_SHARE and cell.coding.send(
            device, layer_bits, job.share, job.fade, job.deadline_s - now_s
        )
        if sent:
            job.transmission, job.bits = sent, bits
            yield UPLOAD, sent.airtime_s, sent.power_w
        if self._band:
            self._band.release(job)
        if not sent:
            job.outcome = "outage"
            return
        job.uploaded = True
        self.bits += bits

        if turn := self._decoders.claim(job):
            yield QUEUE, turn, idle_w
        for layer in range(1, min(sent.passed + 1, sent.coded_layers) + 1):
            job.layer = layer
            yield DECODE, self._decode_time_s, idle_w
        self._decoders.release(job)
        job.probabilities = sent.probabilities
        if sent.passed == sent.coded_layers:
            job.outcome, job.layers_decoded = "delivered", len(layer_bits)
        else:
            job.outcome, job.layers_decoded = "partial" if sent.passed else "undecoded", sent.passed

    def process(self, job: Job) -> Generator[simpy.Event, None, None]:
        """Wait out each step, unless the deadline, the battery or the device's leaving comes first."""
        timeout = self._env.timeout
        mortal = min(job.deadline_s, job.leaves_s, job.battery_j) < inf
        job.since_s = job.start_s
        for activity, length, power_w in self._steps(job):
            job.activity, job.drawing_w = activity, power_w
            if mortal and not job.uploaded:
                spent_s, cause = yield from self._wait_within_limits(job, length)
                if cause:
                    if self._band and activity in (WAIT, UPLOAD):
                        self._band.release(job)
                    self.cut(job, spent_s, cause)
                    break
            elif isinstance(length, float):
                yield timeout(spent_s := length)
            else:
                yield length
                spent_s = self._env.now - job.since_s
            self._close_span(job, spent_s, FAILED if job.layer > job.transmission.passed else DONE)
        self.ended.append(job)

    def _wait_within_limits(
        self, job: Job, length: float | simpy.Event
    ) -> Generator[simpy.Event, None, tuple[float, str]]:
        """Returns the time spent, and what cut the span short, if anything did."""
        env, (allowed_s, cause) = self._env, _time_allowed(job)
        if isinstance(length, float):
            in_time = length <= allowed_s + TIE * (job.since_s + length)
            yield env.timeout(spent_s := length if in_time else allowed_s)
        else:
            yield length if allowed_s == inf else length | env.timeout(allowed_s)
            spent_s = env.now - job.since_s
            # A turn that comes with no time left is of no use.
            in_time = spent_s < allowed_s - TIE * env.now
        return spent_s, "" if in_time else cause

    def cut(self, job: Job, spent_s: float, cause: str) -> None:
        """Stop a job in the middle of its span."""
        job.outcome = cause
        if job.activity == UPLOAD:
            job.bits *= spent_s / job.transmission.airtime_s
            self.bits += job.bits
        if job.activity >= 0:
            self._close_span(job, inf if cause == "battery" else spent_s, CUT)

    def _close_span(self, job: Job, spent_s: float, result: int) -> None:
        now_s, activity, energy_j = self._env.now, job.activity, job.drawing_w * spent_s
        if energy_j > job.battery_j:
            energy_j = job.battery_j
        job.battery_j -= energy_j
        job.energy_j += energy_j
        if activity == COMPUTE:
            job.compute_s, job.compute_energy_j = now_s - job.since_s, energy_j
        decoder = job.slot if activity == DECODE else -1
        self._append_span(
            self._pack_span(job.update, job.device, activity, job.layer, decoder, job.since_s, now_s, energy_j, result)
        )
        job.since_s = now_s


def _time_allowed(job: Job) -> tuple[float, str]:
    """How long the span under way may last, and what would end it then."""
    limit_s, cause = (job.deadline_s, "late") if job.deadline_s <= job.leaves_s else (job.leaves_s, "offline")
    allowed_s = max(limit_s - job.since_s, 0.0)
    if job.drawing_w * allowed_s > job.battery_j:
        return job.battery_j / job.drawing_w, "battery"
    return allowed_s, cause
