"""What the servers' processes share: the jobs that start and end, the rounds, and the run's ending."""

import math
from collections.abc import Callable
from typing import NamedTuple

from simfl.engine.clock import Clock
from simfl.engine.job import Job
from simfl.engine.ledger import Ledger
from simfl.engine.server import Server
from simfl.learning.interface import Learner
from simfl.planning.network import Network
from simfl.planning.planning import Planning
from simfl.scenario.sections.learning import Server as Settings
from simfl.trace.recorder import Recorder


class Schedule(NamedTuple):
    """When a run is evaluated, and when it ends."""

    rounds: int
    evaluate_every: int
    stop_accuracy: float | None


class Run:
    """The state of one run.

    `ending` is empty until the run is over. It is then one of the trace's `ENDINGS`, and `reason` says more.
    """

    def __init__(
        self, schedule: Schedule, settings: Settings, network: Network, planning: Planning, learner: Learner
    ) -> None:
        self.schedule, self.settings, self.network = schedule, settings, network
        self.planning, self.learner, self.recorder, self.clock = planning, learner, Recorder(), Clock()
        self.ledger = Ledger(self.clock, network, learner, self.recorder, settings)
        self.ledger.processes.on_trained = lambda: self.ledger.record_logs(self.round)
        self.servers: list[Server] = []
        self.jobs_per_round: int | None = None
        """The number of ended jobs that makes a round, where no server's process ends the rounds."""

        self.rounds, self.accuracy, self.ending, self.reason = 0, 0.0, "", ""
        self.on_round: Callable[[], None] = lambda: None
        self.on_dispatch: Callable[[list[Job]], None] = lambda jobs: None
        self._unheard: list[Job] = []
        self._ended_in_round, self._evaluated_round = 0, -1

    @property
    def round(self) -> int:
        """The round under way, from 1."""
        return self.rounds + 1

    def start(self, jobs: list[Job]) -> None:
        """Give each new job its process."""
        for job in jobs:
            self.ledger.in_flight[job.update] = job
            self.servers[job.server].in_flight += 1
            self.ledger.processes.start(job, self._on_end)
        self.on_dispatch(jobs)

    def tell_planner(self) -> None:
        """Let the planner and the policies observe the jobs that have ended since they last did."""
        if self._unheard:
            jobs, self._unheard = self._unheard, []
            self.planning.observe(jobs, self.clock.now)
            self.ledger.record_logs(max(job.round for job in jobs))

    def renew_fades(self) -> None:
        """Draw new fades where planners can see them, or a device that was passed over would keep its bad one."""
        if self.network.medium.knows_fade:
            self.network.links.fades.next_round()

    def end_round(self) -> None:
        """Count a round, evaluate the model if that is due, and end the run after its last round."""
        self.learner.end_round()
        self.ledger.record_logs(self.round)
        self.renew_fades()
        self.rounds, self._ended_in_round = self.rounds + 1, 0
        if self.rounds == self.schedule.rounds and not self.ending:
            self.end("rounds", "all rounds ended")
        if self.ending or self.rounds % self.schedule.evaluate_every == 0:
            self.evaluate()
        if not self.ending:
            self.ledger.record_medium()
            self.on_round()

    def evaluate(self) -> None:
        """Record the global model's scores, and end the run if it has diverged or reached its target."""
        self._evaluated_round = self.rounds
        if not (scores := self.learner.evaluate(self.rounds)):
            return
        if not all(math.isfinite(score["loss"]) for score in scores):
            self.end("diverged", f"diverged: the model after round {self.rounds} has no finite loss")
            return
        totals, self.accuracy = self.ledger.totals(), scores[-1]["accuracy"]
        for score in scores:
            self.recorder.evaluations.add(round=self.rounds, **totals, **score)
        if (target := self.schedule.stop_accuracy) is not None and self.accuracy >= target:
            self.end("accuracy", f"reached stop_accuracy = {target:g}")

    def totals(self) -> dict[str, float]:
        """Give the rounds, time, energy and bits so far."""
        return {"rounds": self.rounds} | self.ledger.totals()

    def end(self, ending: str, reason: str) -> None:
        self.ending, self.reason = ending, reason

    def close(self) -> None:
        """Finish the last round, and record the jobs that are still in flight."""
        if self.ending != "diverged":
            if self._ended_in_round:
                self.end_round()
            elif self._evaluated_round < self.rounds:
                self.evaluate()
        self.tell_planner()
        for job in list(self.ledger.in_flight.values()):
            self.ledger.processes.abandon(job)
            self.ledger.record_end(job, self.servers[job.server].version)
        self.network.availability.close(self.clock.now)
        self.ledger.record_medium()

    def _on_end(self, job: Job) -> None:
        server = self.servers[job.server]
        self.ledger.record_end(job, server.version)
        if job.diverged:
            self.end("diverged", f"diverged: training on device {job.device} in round {job.round} gave no finite loss")
            return
        if job.layers_decoded:
            self.network.hear(job.device, sum(job.layer_bits), job.local_loss, job.local_accuracy)
        if self.planning.observers:
            self._unheard.append(job)
        server.receive(job, self.rounds + 1)
        if self.learner.logs:
            self.ledger.record_logs(self.round)
        self._ended_in_round += 1
        if self._ended_in_round == self.jobs_per_round:
            self.end_round()
