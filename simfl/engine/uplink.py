"""The medium on the clock: it is kept in step with time, and jobs are woken when their uploads are settled."""

from collections.abc import Generator
from typing import cast

import simpy

from simfl.engine.clock import LAST, TIE, Clock
from simfl.engine.job import Job
from simfl.radio.medium import Medium, Transmission


class Uplink:
    """The link between the jobs' processes and the medium.

    A busy medium runs ahead to the next event of any kind, before which no upload can start or be withdrawn.
    """

    def __init__(self, clock: Clock, medium: Medium) -> None:
        self._clock, self.medium, self._driving = clock, medium, False

    def start(self, job: Job) -> Transmission | None:
        """Hand the job's upload to the medium. If that gives no answer yet, the job must wait for `job.turn`."""
        medium = self.medium
        if (sent := medium.start(job, self._clock._now)) is None:
            job.turn, job.allowed_s = self._clock.event(), float("inf")
        if medium.settled or medium.busy:
            self._follow_up()
        return sent

    def withdraw(self, job: Job) -> Transmission | None:
        """Tell the medium that the job's upload is over, or will never come."""
        medium = self.medium
        job.with_medium, job.turn = False, None
        sent = medium.withdraw(job, self._clock._now)
        if medium.settled or medium.busy:
            self._follow_up()
        return sent

    def _follow_up(self) -> None:
        medium, now_s = self.medium, self._clock._now
        for upload, sent in medium.settled:
            job = cast(Job, upload)
            job.transmission = sent
            # A turn that comes with no time left is of no use.
            in_time = sent.spans or now_s - job.since_s < job.allowed_s - TIE * now_s
            if job.turn and not job.turn.triggered and in_time:
                job.turn.succeed(sent)
        medium.settled.clear()
        if medium.busy and not self._driving:
            self._driving = True
            self._clock.process(self._drive())

    def _drive(self) -> Generator[simpy.Event, None, None]:
        clock, medium = self._clock, self.medium
        # Everything else that is due now comes first.
        yield clock.after(0.0, LAST)
        while medium.busy:
            reached_s = medium.advance(clock.peek())
            settled, medium.settled = medium.settled, []
            # An upload that ends exactly at its deadline is in time, so it is settled ahead of the limit's event.
            yield clock.after(max(reached_s - clock.now, 0.0), 0.0 if settled else LAST)
            medium.settled += settled
            self._follow_up()
            if settled:
                yield clock.after(0.0, LAST)
        self._driving = False
