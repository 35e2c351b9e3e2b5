"""The part of a server's process that asks the planner, and then starts jobs or lets time pass."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import simpy

from simfl import limits
from simfl.engine.clock import LAST
from simfl.engine.job import Job
from simfl.engine.job_maker import JobMaker
from simfl.engine.job_process import Process
from simfl.engine.run import Run
from simfl.planning.plan import Plan, Wait
from simfl.planning.views import Candidates, Moment

Dispatch = Generator[simpy.Event, Any, list[Job]]
"""A part of a process that returns the jobs which it started. There are none if time has passed instead."""


class Dispatching:
    """The step from a free place to a running job. All servers share one, which numbers their decisions."""

    def __init__(self, run: Run) -> None:
        self._run, self._maker = run, JobMaker(run.network, run.learner)
        self._decisions = self._idle_decisions = 0
        self._shares_planned = False
        self.revise: Callable[[Candidates, int, Plan], simpy.Event] | None = None
        """If set, it gives an event whose value replaces each plan, so that an agent outside can take part."""

    def dispatch(self, count: int) -> Dispatch:
        """Start up to `count` jobs, or else wait for something to change."""
        availability = self._run.network.availability
        availability.advance(self._run.clock.now)
        if availability.ready_count:
            return (yield from self._decide(availability.ready, availability.ready_count, count))
        yield from self._wait_for_a_device()
        return []

    def dispatch_in_cell(self, cell: int, count: int) -> Dispatch:
        """Start up to `count` jobs in one cell, if any of its devices is ready."""
        network, now_s = self._run.network, self._run.clock.now
        network.availability.advance(now_s)
        in_cell = network.links.cells_of(np.arange(len(network.fleet.samples)), now_s) == cell
        ready = network.availability.ready & in_cell
        return (yield from self._decide(ready, int(ready.sum()), count)) if ready.any() else []

    def _decide(self, ready: np.ndarray, ready_count: int, count: int) -> Dispatch:
        run, now_s = self._run, self._run.clock.now
        run.tell_planner()
        run.network.links.fades.prepare(now_s, run.round)
        candidates = Candidates(run.network, Moment(now_s, run.round, self._decisions), ready, ready_count)
        self._decisions += 1
        if held := self._held_shares():
            candidates.free_share = max(1 - max(held.get(cell, 0.0) for cell in np.unique(candidates.cell)), 0.0)
        answer = run.planning.ask(candidates, count)
        if self.revise and isinstance(answer, Plan) and answer.devices:
            answer = yield self.revise(candidates, count, answer)
        if isinstance(answer, Wait) or not answer.devices:
            run.ledger.record_logs(run.round)
            yield from self._stand_by(answer)
            return []
        if answer.share is not None and not self._shares_planned:
            self._shares_planned = True
            held = self._held_shares()
        assignment = run.planning.complete(answer, candidates, held)
        jobs = self._maker.make_jobs(assignment, [server.version for server in run.servers])
        self._idle_decisions = 0
        run.ledger.record_logs(run.round)
        run.start(jobs)
        return jobs

    def _held_shares(self) -> dict[int, float]:
        """Add up the shares of each cell's jobs in flight. Until a planner sets shares, they cannot overfill it."""
        held: dict[int, float] = defaultdict(float)
        if self._shares_planned:
            for job in self._run.ledger.in_flight.values():
                held[job.cell] += job.share
        return held

    def _wait_for_a_device(self) -> Process:
        run = self._run
        availability, clock = run.network.availability, run.clock
        change_s = availability.next_change_s()
        if not run.ledger.in_flight and availability.all_empty():
            run.end("no-devices", "every battery is empty")
        elif not run.ledger.in_flight and change_s == math.inf:
            run.end("no-devices", "no device is available, and none will return")
        else:
            changes = [clock.after(change_s - clock.now, LAST)] if change_s < math.inf else []
            yield clock.any_of(changes + ([run.servers[0].job_ends()] if run.ledger.in_flight else []))
            # The clock may stand a rounding error before the change.
            availability.advance(change_s if changes and changes[0].processed else clock.now)

    def _stand_by(self, answer: Plan | Wait) -> Process:
        """Let time pass after a decision that started no job."""
        run = self._run
        self._idle_decisions += 1
        if self._idle_decisions > limits.IDLE_DECISIONS:
            raise run.planning.planner.checks.fault(
                f"no device {limits.IDLE_DECISIONS:,} times in a row. Loosen its conditions, or let it end the run "
                "with simfl.Wait(math.inf)"
            )
        if answer == Wait(math.inf):
            run.end("planner", "the planner chose to wait for ever")
        elif isinstance(answer, Plan) and run.ledger.in_flight and len(run.servers) == 1:
            yield run.servers[0].job_ends()
        else:
            yield run.clock.timeout(answer.seconds if isinstance(answer, Wait) else run.network.typical_job_s)
            run.renew_fades()
