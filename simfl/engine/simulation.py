"""The server: it dispatches jobs, waits for them, merges and evaluates."""

import math
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import simpy

from simfl.cell.state import Cell
from simfl.control.frequency import FrequencyPolicy
from simfl.control.views import Cohort
from simfl.engine.dispatch import Dispatcher
from simfl.engine.job import Job
from simfl.engine.life import DONE, IDLE, Lives
from simfl.learning.interface import Arrival, Learner
from simfl.learning.merging import choose_rule
from simfl.scenario import Scenario
from simfl.trace.recorder import Recorder

PLANNED_END = "all rounds ended"


class Simulation:
    """One run. `reason` is empty until it has ended."""

    def __init__(self, scenario: Scenario, learner: Learner) -> None:
        self.scenario, self._learner = scenario, learner
        self._layers = len(learner.workload.layer_bits)
        self.recorder = Recorder(self._layers)
        self._env = simpy.Environment(0.0)
        self._settled_energy_j = 0.0
        self.cell = Cell(scenario, learner.workload, self.recorder.absences.add, self._record_idle)
        self._rule = choose_rule(scenario.server)
        self._dispatcher = Dispatcher(self.cell, self._rule.in_cohorts)
        self._lives = Lives(self._env, self.cell, learner, self.recorder)
        self._in_flight: dict[int, Job] = {}
        self._version = self._unmerged = self._ended_in_round = 0
        self._evaluated_round = -1
        self.rounds = 0
        self.reason = ""
        self.last_dispatched: list[Job] = []
        self.on_round: Callable[[], None] = lambda: None

    def run(self, policy: FrequencyPolicy) -> None:
        decisions = self.decisions()
        with suppress(StopIteration):
            cohort = next(decisions)
            while True:
                cohort = decisions.send(policy(cohort))

    def decisions(self) -> Generator[Cohort, Any, None]:
        """Simulate, pausing at each dispatch to be sent the cohort's CPU frequencies."""
        self._evaluate()
        presence, slots = self.cell.presence, self.scenario.server.cohort
        while not self.reason:
            if len(self._in_flight) == slots or (self._in_flight and self._rule.in_cohorts):
                self._wait(math.inf)
                continue
            presence.advance(self._env.now)
            if not presence.ready_count:
                self._wait_for_a_device()
                continue
            cohort = self._dispatcher.pick(self._env.now, self.rounds + 1, slots - len(self._in_flight))
            if cohort is not None:
                self._start(self._dispatcher.make_jobs(cohort, (yield cohort), self._version))
            elif self._in_flight:
                self._wait(math.inf)
            else:
                self.reason = "server.sampling picked nobody"
        self._close()

    def totals(self) -> dict[str, float]:
        """Rounds, time, energy and bits so far."""
        now_s = self._env.now
        energy_j = self._settled_energy_j + self.cell.presence.idle_energy_j(now_s)
        for job in self._in_flight.values():
            energy_j += job.energy_j + min(job.battery_j, job.drawing_w * (now_s - job.since_s))
        return {"rounds": self.rounds, "time_s": now_s, "energy_j": energy_j, "bits": self._lives.bits}

    def _start(self, jobs: list[Job]) -> None:
        self.last_dispatched = jobs
        for job in jobs:
            self._learner.download(job.update)
            self._env.process(self._lives.process(job))
            self._in_flight[job.update] = job

    def _wait(self, until_s: float) -> None:
        """Let time pass until a job ends, or at most until `until_s`."""
        env, ended = self._env, self._lives.ended
        while not ended:
            if until_s < math.inf and env.peek() > until_s:
                env.timeout(until_s - env.now)
                env.step()
                return
            env.step()
        self._receive(ended.popleft())

    def _wait_for_a_device(self) -> None:
        change_s = self.cell.presence.next_change_s()
        if not self._in_flight and self.cell.presence.all_empty():
            self.reason = "every battery is empty"
        elif not self._in_flight and change_s == math.inf:
            self.reason = "no device is available, and none will return"
        else:
            self._wait(change_s)

    def _receive(self, job: Job) -> None:
        staleness = self._record_end(job)
        if job.diverged:
            self.reason = f"diverged: training on device {job.device} in round {job.round} gave no finite loss"
            return
        arrival = Arrival(job.layers_decoded, job.weight, job.draws, staleness, job.transmission.probabilities)
        self._learner.receive(job.update, arrival)
        if job.layers_decoded:
            self._unmerged += 1
            if self._unmerged == self._rule.merge_every:
                self._merge()
        self._ended_in_round += 1
        if self._rule.in_cohorts:
            round_over = not self._in_flight
        else:
            round_over = self._ended_in_round == self.scenario.server.cohort
        if round_over:
            self._end_round()

    def _record_end(self, job: Job) -> int:
        cell, now_s, staleness = self.cell, self._env.now, self._version - job.version
        del self._in_flight[job.update]
        self._settled_energy_j += job.energy_j
        if job.outcome == "offline":
            # The clock may stand a rounding error before the departure.
            cell.presence.advance(job.leaves_s)
        cell.presence.give_back(job.device, now_s, job.battery_j)
        row = job.row(now_s, cell.channel.bandwidth_hz, cell.coding.knows_fade, staleness, self._layers)
        self.recorder.updates.append(self.recorder.updates.pack(*row))
        return staleness

    def _record_idle(self, device: int, start_s: float, end_s: float, energy_j: float) -> None:
        self._settled_energy_j += energy_j
        self.recorder.spans.add(-1, device, IDLE, 0, -1, start_s, end_s, energy_j, DONE)

    def _merge(self) -> None:
        self._learner.merge()
        self._version += 1
        self.recorder.merges.add(self._version, self.rounds + 1, self._env.now, self._unmerged)
        self._unmerged = 0

    def _end_round(self) -> None:
        if self._unmerged and self._rule.merge_every is None:
            self._merge()
        self._learner.end_round()
        self.rounds, self._ended_in_round = self.rounds + 1, 0
        if self.rounds == self.scenario.rounds:
            self.reason = self.reason or PLANNED_END
        if self.reason or self.rounds % self.scenario.evaluate_every == 0:
            self._evaluate()
        if not self.reason:
            self.on_round()

    def _evaluate(self) -> None:
        self._evaluated_round = self.rounds
        if not (scores := self._learner.evaluate(self.rounds)):
            return
        if not all(math.isfinite(score.loss) for score in scores):
            self.reason = f"diverged: the model after round {self.rounds} has no finite loss"
            return
        totals = self.totals()
        for score in scores:
            self.recorder.evaluations.add(self.rounds, self._env.now, *score[:7], totals["energy_j"], totals["bits"])
        if (target := self.scenario.stop_accuracy) is not None and scores[-1].accuracy >= target:
            self.reason = f"reached stop_accuracy = {target:g}"

    def _close(self) -> None:
        if not self.reason.startswith("diverged"):
            if self._ended_in_round:
                self._end_round()
            elif self._evaluated_round < self.rounds:
                self._evaluate()
        for job in list(self._in_flight.values()):
            self._lives.cut(job, self._env.now - job.since_s, "unfinished")
            self._record_end(job)
        self.cell.presence.close(self._env.now)
