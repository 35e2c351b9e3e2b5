"""A server: it waits for its jobs, hands them to the learner, and merges."""

from collections.abc import Callable

import simpy

from simfl.engine.clock import Clock
from simfl.engine.job import Job
from simfl.learning.interface import Analog, Arrival, Learner
from simfl.trace.recorder import Recorder

CLOUD = -1
"""The number, in `merges`, of the server above the edge servers."""


class Server:
    """The only server, or that of one cell. It merges after every `merge_every` updates, or when it is told to."""

    def __init__(
        self, number: int, merge_every: int | None, clock: Clock, learner: Learner, recorder: Recorder
    ) -> None:
        self.number, self._merge_every = number, merge_every
        self._clock, self._learner = clock, learner
        self._pack, self._append = recorder.merges.writer("merge", "round", "time_s", "updates", "server", "sum_error")
        self.in_flight = self.version = self.merged = self._unmerged = 0
        self._listener: tuple[simpy.Event, Callable[[], bool]] | None = None

    def job_ends(self) -> simpy.Event:
        """Give the event that the next of its jobs ends."""
        return self._listen(lambda: True)

    def all_jobs_end(self) -> simpy.Event:
        return self._listen(lambda: not self.in_flight)

    def receive(self, job: Job, round_: int) -> None:
        """Take in a job that has ended, well or not."""
        sent = job.transmission
        analog = Analog(*sent.analog) if sent.analog else None
        arrival = Arrival(job.layers_decoded, job.weight, job.draws, job.staleness, sent.probabilities, analog)
        self._learner.receive(job.update, arrival)
        self.in_flight -= 1
        if job.layers_decoded:
            self._unmerged += 1
            if self._unmerged == self._merge_every:
                self._merge(round_)
        if self._listener and self._listener[1]():
            self._clock.wake(self._listener[0])
            self._listener = None

    def end_cohort(self, round_: int) -> None:
        """Merge what has arrived, if this server's rule is to wait for the whole cohort."""
        if self._unmerged and self._merge_every is None:
            self._merge(round_)

    def record_merge(self, merge: int, round_: int, updates: int, server: int, sum_error: float) -> None:
        self._append(self._pack(merge, round_, self._clock._now, updates, server, sum_error))

    def _merge(self, round_: int) -> None:
        error = self._learner.merge(self.number)
        self.version += 1
        self.record_merge(self.version, round_, self._unmerged, self.number, error)
        self.merged, self._unmerged = self.merged + self._unmerged, 0

    def _listen(self, condition: Callable[[], bool]) -> simpy.Event:
        self._listener = (self._clock.event(), condition)
        return self._listener[0]
