"""What the servers' processes share: asking the planner, starting and ending jobs, and ending rounds."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np
import simpy

from simfl import limits
from simfl.engine.clock import LAST, Clock
from simfl.engine.dispatch import Dispatcher
from simfl.engine.job import Job, column_reader
from simfl.engine.job_process import JobProcesses
from simfl.engine.meter import Meter
from simfl.engine.server import Server
from simfl.engine.uplink import Uplink
from simfl.learning.interface import Learner
from simfl.planning.network import Network
from simfl.planning.plan import Plan, Wait
from simfl.planning.planning import Planning
from simfl.planning.views import Candidates, Moment
from simfl.scenario.sections.learning import Server as Settings
from simfl.trace.columns import DECODE_PROBABILITY, JOB_COLUMNS
from simfl.trace.recorder import Recorder

Dispatch = Generator[simpy.Event, Any, list[Job]]
"""A part of a server's process that gives the jobs which it started. It may let time pass and start none."""


class Schedule(NamedTuple):
    """When a run is evaluated, and when it ends."""

    rounds: int
    evaluate_every: int
    stop_accuracy: float | None


class Run:
    """`ending` is empty until the run is over. It is then one of the trace's `ENDINGS`, and `reason` says more."""

    def __init__(
        self,
        schedule: Schedule,
        settings: Settings,
        network: Network,
        planning: Planning,
        learner: Learner,
        recorder: Recorder,
    ) -> None:
        self.schedule, self.cohort, self.network = schedule, settings.cohort, network
        self.planning, self.learner, self.recorder, self.clock = planning, learner, recorder, Clock()
        self._meter = Meter(self.clock, recorder)
        recorder.tables["cells"].extend(network.links.cell_columns())
        network.availability.begin(recorder.absences.add, self._meter.record_idle)
        uplink = Uplink(self.clock, network.medium)
        self._processes = JobProcesses(self.clock, self._meter, uplink, network.fleet, learner, settings)
        self._processes.on_trained = self._record_logs
        self._dispatcher = Dispatcher(network, learner, settings.partial_work)

        self._layers, further = len(learner.workload.layer_sizes), network.medium.further_columns
        chances = [DECODE_PROBABILITY.format(layer=layer) for layer in range(1, self._layers + 1)]
        self._read_job, self._no_further = column_reader(JOB_COLUMNS), (math.nan,) * len(further)
        self._pack_update, self._append_update = recorder.updates.writer(*JOB_COLUMNS, *further, *chances)

        self.servers: list[Server] = []
        self.jobs_per_round: int | None = None
        self._in_flight: dict[int, Job] = {}
        self._unheard: list[Job] = []
        self._job_energy_j, self._shares_planned = 0.0, False
        self._decisions = self._idle_decisions = self._ended_in_round = 0
        self._evaluated_round = -1
        self.rounds, self.accuracy, self.ending, self.reason = 0, 0.0, "", ""
        self.on_round: Callable[[], None] = lambda: None
        self.on_dispatch: Callable[[list[Job]], None] = lambda jobs: None
        self.revise: Callable[[Candidates, int, Plan], simpy.Event] | None = None
        """If set, it gives an event whose value replaces each plan, so that an agent outside can take part."""

    @property
    def round(self) -> int:
        """The round under way, from 1."""
        return self.rounds + 1

    def dispatch(self, count: int) -> Dispatch:
        """Start up to `count` jobs, or else wait for something to change."""
        availability = self.network.availability
        availability.advance(self.clock.now)
        if availability.ready_count:
            return (yield from self._decide(availability.ready, availability.ready_count, count))
        change_s = availability.next_change_s()
        if not self._in_flight and availability.all_empty():
            self._end("no-devices", "every battery is empty")
        elif not self._in_flight and change_s == math.inf:
            self._end("no-devices", "no device is available, and none will return")
        else:
            events = [self.clock.after(change_s - self.clock.now, LAST)] if change_s < math.inf else []
            yield self.clock.any_of(events + ([self.servers[0].job_ends()] if self._in_flight else []))
            # The clock may stand a rounding error before the change.
            availability.advance(change_s if events and events[0].processed else self.clock.now)
        return []

    def dispatch_in_cell(self, cell: int, count: int) -> Dispatch:
        """Start up to `count` jobs in one cell, if any of its devices is ready."""
        network, now_s = self.network, self.clock.now
        network.availability.advance(now_s)
        ready = network.availability.ready & (
            network.links.cells_of(np.arange(len(network.fleet.samples)), now_s) == cell
        )
        return (yield from self._decide(ready, int(ready.sum()), count)) if ready.any() else []

    def end_round(self) -> None:
        self.learner.end_round()
        self._record_logs()
        self._renew_fades()
        self.rounds, self._ended_in_round = self.rounds + 1, 0
        if self.rounds == self.schedule.rounds and not self.ending:
            self._end("rounds", "all rounds ended")
        if self.ending or self.rounds % self.schedule.evaluate_every == 0:
            self.evaluate()
        if not self.ending:
            self._record_medium()
            self.on_round()

    def evaluate(self) -> None:
        self._evaluated_round = self.rounds
        if not (scores := self.learner.evaluate(self.rounds)):
            return
        if not all(math.isfinite(score["loss"]) for score in scores):
            self._end("diverged", f"diverged: the model after round {self.rounds} has no finite loss")
            return
        totals = self.totals()
        moment = {"round": totals.pop("rounds"), **totals}
        for score in scores:
            self.recorder.evaluations.add(**moment, **score)
        self.accuracy = scores[-1]["accuracy"]
        if (target := self.schedule.stop_accuracy) is not None and self.accuracy >= target:
            self._end("accuracy", f"reached stop_accuracy = {target:g}")

    def totals(self) -> dict[str, float]:
        """Give the rounds, time, energy and bits so far."""
        network, now_s = self.network, self.clock.now
        energy_j = self._job_energy_j + self._meter.idle_energy_j + network.availability.idle_energy_j(now_s)
        for job in self._in_flight.values():
            drawn_j = (job.drawing_w + job.idle_w) * (now_s - job.since_s) + (
                network.medium.energy_j(job, now_s) if job.turn else 0
            )
            energy_j += job.energy_j + min(job.battery_j, drawn_j)
        return {"rounds": self.rounds, "time_s": now_s, "energy_j": energy_j, "bits": self._processes.bits}

    def close(self) -> None:
        """Finish the last round, and record the jobs that are still in flight."""
        if self.ending != "diverged":
            if self._ended_in_round:
                self.end_round()
            elif self._evaluated_round < self.rounds:
                self.evaluate()
        self._tell_planner()
        for job in list(self._in_flight.values()):
            self._processes.abandon(job)
            self._record_end(job)
        self.network.availability.close(self.clock.now)
        self._record_medium()

    def _end(self, ending: str, reason: str) -> None:
        self.ending, self.reason = ending, reason

    def _decide(self, ready: np.ndarray, ready_count: int, count: int) -> Dispatch:
        network, now_s = self.network, self.clock.now
        self._tell_planner()
        network.links.fades.prepare(now_s, self.round)
        candidates = Candidates(network, Moment(now_s, self.round, self._decisions), ready, ready_count)
        self._decisions += 1
        if held := self._held_shares():
            candidates.free_share = max(1 - max(held.values()), 0.0)
        answer = self.planning.ask(candidates, count)
        if self.revise and isinstance(answer, Plan) and answer.devices:
            answer = yield self.revise(candidates, count, answer)
        if isinstance(answer, Wait) or not answer.devices:
            self._record_logs()
            yield from self._stand_by(answer)
            return []
        if answer.share is not None and not self._shares_planned:
            self._shares_planned = True
            held = self._held_shares()
        assignment = self.planning.complete(answer, candidates, held)
        jobs = self._dispatcher.make_jobs(assignment, [server.version for server in self.servers])
        self._idle_decisions = 0
        for job in jobs:
            self._in_flight[job.update] = job
            self.servers[job.server].in_flight += 1
            self._processes.start(job, self._on_end)
        self._record_logs()
        self.on_dispatch(jobs)
        return jobs

    def _held_shares(self) -> dict[int, float]:
        """Add up the shares of each cell's jobs in flight. Until a planner sets shares, they cannot overfill it."""
        held: dict[int, float] = defaultdict(float)
        if self._shares_planned:
            for job in self._in_flight.values():
                held[job.cell] += job.share
        return held

    def _stand_by(self, answer: Plan | Wait) -> Generator[simpy.Event, Any, None]:
        """Let time pass after a decision that started no job."""
        self._idle_decisions += 1
        if self._idle_decisions > limits.IDLE_DECISIONS:
            raise self.planning.planner.checks.fault(
                f"no device {limits.IDLE_DECISIONS:,} times in a row. To end a run, return simfl.Wait(math.inf)"
            )
        if answer == Wait(math.inf):
            self._end("planner", "the planner chose to wait for ever")
        elif isinstance(answer, Wait):
            yield self.clock.timeout(answer.seconds)
        elif self._in_flight and len(self.servers) == 1:
            yield self.servers[0].job_ends()
            return
        else:
            yield self.clock.timeout(self.network.typical_job_s)
        self._renew_fades()

    def _renew_fades(self) -> None:
        """Where fades can be seen, a device that was passed over must not keep its bad one for ever."""
        if self.network.medium.knows_fade:
            self.network.links.fades.next_round()

    def _on_end(self, job: Job) -> None:
        self._record_end(job)
        if job.diverged:
            self._end("diverged", f"diverged: training on device {job.device} in round {job.round} gave no finite loss")
            return
        if job.layers_decoded:
            self.network.hear(job.device, sum(job.layer_bits), job.local_loss, job.local_accuracy)
        if self.planning.observers:
            self._unheard.append(job)
        self.servers[job.server].receive(job, self.round)
        if self.learner.logs:
            self._record_logs()
        self._ended_in_round += 1
        if self._ended_in_round == self.jobs_per_round:
            self.end_round()

    def _record_end(self, job: Job) -> None:
        availability, sent = self.network.availability, job.transmission
        job.end_s, job.staleness = self.clock.now, self.servers[job.server].version - job.version
        del self._in_flight[job.update]
        self._job_energy_j += job.energy_j
        if job.outcome == "offline":
            # The clock may stand a rounding error before the departure.
            availability.advance(job.leaves_s)
        availability.give_back(job.device, job.end_s, job.battery_j)
        chances = sent.probabilities if job.outcome in ("delivered", "partial", "undecoded") else []
        if len(chances) < self._layers:
            chances = chances + [math.nan] * (self._layers - len(chances))
        self._append_update(self._pack_update(*self._read_job(job), *(sent.further or self._no_further), *chances))

    def _tell_planner(self) -> None:
        if self._unheard:
            jobs, self._unheard = self._unheard, []
            self.planning.observe(jobs, self.clock.now)
            self._record_logs(jobs[-1].round if self.jobs_per_round is None else min(self.round, self.schedule.rounds))

    def _record_logs(self, round_: int | None = None) -> None:
        for entries in (self.network.logs, self.learner.logs):
            if entries:
                self.recorder.add_logs(self.clock.now, round_ or self.round, entries)
                entries.clear()

    def _record_medium(self) -> None:
        for table, columns in self.network.medium.take_tables().items():
            self.recorder.tables[table].extend(columns)
