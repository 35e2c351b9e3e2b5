"""The life of an update: it is downloaded, trained, uploaded and decoded, unless something stops it."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator
from typing import Any

import simpy

from simfl.devices.fleet import Fleet
from simfl.engine.clock import Clock
from simfl.engine.decoders import Decoders
from simfl.engine.job import Job
from simfl.engine.meter import COMPUTE, CUT, DECODE, DONE, DOWNLOAD, FAILED, QPU, QUEUE, UPLOAD, WAIT, Meter, Stopped
from simfl.engine.uplink import Uplink
from simfl.learning.interface import Learner
from simfl.radio.medium import SILENT, Transmission
from simfl.scenario.sections.learning import Server

Process = Generator[simpy.Event, Any, None]


class JobProcesses:
    """The SimPy processes of the jobs in flight. `bits` counts all that they have put on the air."""

    def __init__(
        self, clock: Clock, meter: Meter, uplink: Uplink, fleet: Fleet, learner: Learner, server: Server
    ) -> None:
        self._clock, self._meter, self._uplink, self._fleet, self._learner = clock, meter, uplink, fleet, learner
        self._decoders: dict[int, Decoders] = defaultdict(lambda: Decoders(clock, server.decoders))
        self._decode_time_s = server.decode_time_s
        self._processes: dict[int, simpy.Process] = {}
        self.on_trained: Callable[[], None] = lambda: None
        self.bits = 0.0

    def start(self, job: Job, on_end: Callable[[Job], None]) -> None:
        self._processes[job.update] = self._clock.process(self._life(job, on_end))

    def abandon(self, job: Job) -> None:
        """Stop a job because the run has ended."""
        job.length_s = None
        self._stop(job, "unfinished")

    def _life(self, job: Job, on_end: Callable[[Job], None]) -> Process:
        try:
            yield from self._train(job)
            if not job.outcome:
                yield from self._upload(job)
        except Stopped as stop:
            self._stop(job, stop.args[0])
        if job.with_medium:
            self._uplink.withdraw(job)
        if not job.outcome:
            yield from self._decode(job)
        del self._processes[job.update]
        on_end(job)

    def _train(self, job: Job) -> Process:
        meter, learner, download = self._meter, self._learner, job.download
        for attempt in range(1, download.attempts + 1):
            yield meter.spend(job, DOWNLOAD, download.attempt_s, download.power_w)
            meter.close(job, DONE if download.arrived and attempt == download.attempts else FAILED)
        if not download.arrived:
            job.outcome = "unreached"
            return

        if not learner.works_as_planned:
            job.cycles *= learner.work(job.update) / self._fleet.expected_work(job.device)
        cpu_w = self._fleet.capacitance.item(job.device) * job.frequency_hz**3
        yield meter.spend(job, COMPUTE, job.cycles / job.frequency_hz, cpu_w)
        meter.close(job)
        if job.qpu_s:
            yield meter.spend(job, QPU, learner.qpu_s(job.update) or job.qpu_s, self._fleet.qpu_power_w)
            meter.close(job)

        job.layer_bits, job.local_loss, job.local_accuracy, job.diverged = learner.finish(job.update)
        if learner.logs:
            self.on_trained()
        if not any(job.layer_bits):
            job.outcome = "unfinished" if job.diverged else "skipped"

    def _upload(self, job: Job) -> Process:
        meter, sent = self._meter, self._uplink.start(job)
        if sent is None:
            sent = yield meter.wait(job, WAIT, job.turn)  # type: ignore[arg-type]
            if sent.spans:
                meter.take_over(job, sent.spans, sent.outcome == "battery")
            else:
                meter.close(job)
        job.transmission, job.outcome = sent, "" if sent.layers else sent.outcome
        if sent.airtime_s:
            yield meter.spend(job, UPLOAD, sent.airtime_s, sent.power_w)
            meter.close(job)
        self._count_bits(job, sent.bits)

    def _decode(self, job: Job) -> Process:
        meter, sent, decoders = self._meter, job.transmission, self._decoders[job.cell]
        job.can_stop = False
        if sent.attempts:
            if sent.after in self._processes:
                yield meter.wait(job, QUEUE, self._processes[sent.after])
            if turn := decoders.claim(job):
                yield meter.wait(job, QUEUE, turn)
            if job.activity == QUEUE:
                meter.close(job)
            yield meter.spend(job, DECODE, sent.attempts * self._decode_time_s, 0.0)
            meter.close_decoding(job, self._decode_time_s, finished=True)
            decoders.release(job)
        job.layers_decoded = sent.layers
        job.outcome = "delivered" if sent.layers == len(job.layer_bits) else "partial" if sent.layers else "undecoded"

    def _stop(self, job: Job, cause: str) -> None:
        """End a job in the middle of a span. If whole layers of its upload were through, they are still decoded."""
        settled: Transmission = job.transmission
        waited, job.outcome = job.activity == WAIT, cause
        if job.activity == UPLOAD:
            self._count_bits(job, settled.bits * (self._clock.now - job.since_s) / settled.airtime_s)
        sent = self._uplink.withdraw(job) if job.with_medium else None
        if waited and (sent := sent or settled).spans:
            job.transmission = sent
            self._meter.take_over(job, sent.spans, cause == "battery")
            self._count_bits(job, sent.bits)
            if sent.layers and cause != "unfinished":
                job.outcome = ""
        elif job.activity == DECODE:
            self._meter.close_decoding(job, self._decode_time_s, finished=False)
        elif job.activity >= 0:
            if waited:
                job.transmission, job.fade = SILENT, math.nan
            self._meter.close(job, CUT, cause == "battery")

    def _count_bits(self, job: Job, bits: float) -> None:
        job.bits = bits
        self.bits += bits
