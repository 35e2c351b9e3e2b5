"""A job's spans: each is timed, cut short if a limit comes first, charged to the battery and recorded."""

from math import inf

import simpy

from simfl.engine.clock import TIE, Clock
from simfl.engine.job import Job
from simfl.radio.medium import Span
from simfl.trace.columns import ACTIVITIES, RESULTS
from simfl.trace.recorder import Recorder

DOWNLOAD, COMPUTE, QPU, WAIT, UPLOAD, QUEUE, DECODE, IDLE = map(
    ACTIVITIES.index, ("download", "compute", "qpu", "wait", "upload", "queue", "decode", "idle")
)
DONE, FAILED, CUT = map(RESULTS.index, ("done", "failed", "cut"))


class Stopped(Exception):
    """A limit has ended the job in whose process this is raised. The argument is the job's outcome."""


class Meter:
    """The timer and energy meter of spans. A span is one activity of one job, such as computing.

    `spend` or `wait` begins a span and gives the event that the job's process yields. `close` ends it.
    """

    def __init__(self, clock: Clock, recorder: Recorder) -> None:
        self._clock = clock
        self._pack, self._append = recorder.spans.writer(
            "update", "device", "activity", "layer", "decoder", "start_s", "end_s", "energy_j", "result"
        )
        self.idle_energy_j = 0.0

    def spend(self, job: Job, activity: int, seconds: float, power_w: float) -> simpy.Event:
        """Begin a span of a known length. Ending exactly at a limit is in time."""
        job.activity, job.drawing_w, job.length_s = activity, power_w, seconds
        if job.can_stop:
            allowed_s, cause = _time_allowed(job)
            if seconds > allowed_s + TIE * (job.since_s + seconds):
                job.length_s = allowed_s
                return self._clock.after(allowed_s, job.rank, Stopped(cause))
        return self._clock.after(seconds, job.rank)

    def wait(self, job: Job, activity: int, turn: simpy.Event) -> simpy.Event:
        """Begin a span that lasts until an event."""
        job.activity, job.drawing_w, job.length_s = activity, 0.0, None
        job.allowed_s, cause = _time_allowed(job) if job.can_stop else (inf, "")
        if job.allowed_s < inf:
            limit = self._clock.after(job.allowed_s, job.rank)
            limit.callbacks.append(lambda _: turn.triggered or turn.fail(Stopped(cause)))  # type: ignore[arg-type]
        return turn

    def close(self, job: Job, result: int = DONE, empties: bool = False) -> None:
        """End the span under way now. `empties` says that it took the last of the battery."""
        now_s = self._clock._now
        spent_s = now_s - job.since_s if job.length_s is None else job.length_s
        energy_j = inf if empties else (job.drawing_w + job.idle_w) * spent_s
        if job.activity == COMPUTE:
            job.compute_s, job.compute_energy_j = now_s - job.since_s, job.drawing_w * spent_s
        self._record(job, job.activity, 0, now_s, energy_j, result)

    def close_decoding(self, job: Job, attempt_s: float, finished: bool) -> None:
        """End the job's time on a decoder, which is one event but a span for each attempt."""
        now_s, sent, energy_j = self._clock._now, job.transmission, job.idle_w * attempt_s
        for attempt in range(1, sent.attempts + 1):
            end_s = now_s if finished and attempt == sent.attempts else job.since_s + attempt_s
            if not finished and (end_s > now_s or attempt == sent.attempts):
                self._record(job, DECODE, attempt, now_s, job.idle_w * (now_s - job.since_s), CUT)
                return
            self._record(job, DECODE, attempt, end_s, energy_j, DONE if attempt <= sent.passed else FAILED)

    def take_over(self, job: Job, spans: tuple[Span, ...], empties: bool) -> None:
        """Record, in place of a job's wait, the spans that the medium timed. They end now."""
        for span in spans:
            last = span is spans[-1]
            end_s = self._clock._now if last else min(max(span.end_s, job.since_s), self._clock._now)
            energy_j = inf if last and empties else span.energy_j + job.idle_w * (end_s - job.since_s)
            self._record(job, ACTIVITIES.index(span.activity), span.layer, end_s, energy_j, RESULTS.index(span.result))

    def record_idle(self, device: int, start_s: float, end_s: float, energy_j: float) -> None:
        """Record the time between two jobs."""
        self.idle_energy_j += energy_j
        self._append(self._pack(-1, device, IDLE, 0, -1, start_s, end_s, energy_j, DONE))

    def _record(self, job: Job, activity: int, layer: int, end_s: float, energy_j: float, result: int) -> None:
        if energy_j > job.battery_j:
            energy_j = job.battery_j
        job.battery_j -= energy_j
        job.energy_j += energy_j
        decoder = job.decoder if activity == DECODE else -1
        self._append(self._pack(job.update, job.device, activity, layer, decoder, job.since_s, end_s, energy_j, result))
        job.since_s, job.activity = end_s, -1


def _time_allowed(job: Job) -> tuple[float, str]:
    """Give how long the span under way may last, and what would end it then."""
    limit_s, cause = (job.deadline_s, "late") if job.deadline_s <= job.leaves_s else (job.leaves_s, "offline")
    allowed_s, power_w = max(limit_s - job.since_s, 0.0), job.drawing_w + job.idle_w
    if power_w * allowed_s > job.battery_j:
        return job.battery_j / power_w, "battery"
    return allowed_s, cause
