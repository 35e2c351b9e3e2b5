"""The server: it dispatches jobs, waits for them, merges and evaluates."""

import math
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import numpy as np
import simpy

from simfl.cell.state import Cell
from simfl.control.frequency import FrequencyPolicy
from simfl.control.policies import Policies
from simfl.control.views import Candidates, Cohort, Moment, Senders
from simfl.engine.job import Job
from simfl.engine.life import DONE, IDLE, Lives
from simfl.learning.interface import Arrival, Learner
from simfl.learning.merging import choose_rule
from simfl.scenario import Scenario
from simfl.trace.columns import CLASS_COUNT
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
        self._policies = Policies(self.cell)
        self._rule = choose_rule(scenario.server)
        self._lives = Lives(self._env, self.cell, learner, self.recorder)
        self._in_flight: dict[int, Job] = {}
        self._updates = self._dispatches = self._version = self._unmerged = self._ended_in_round = 0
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
            moment = Moment(self._env.now, self.rounds + 1, self._dispatches)
            draws = self._policies.select(Candidates(self.cell, moment), slots - len(self._in_flight))
            if draws:
                cohort = Cohort(self.cell, moment, np.array(list(draws)))
                self._dispatch(cohort, draws, self._policies.frequencies(cohort, (yield cohort)))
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

    def _dispatch(self, cohort: Cohort, draws: dict[int, int], frequencies_hz: list[float]) -> None:
        cell, now_s, fades = self.cell, self._env.now, self.cell.channel.fades
        if self._rule.in_cohorts and not cell.channel.takes_turns:
            shares = self._policies.shares(Senders(cohort, frequencies_hz))
        else:
            shares = [cell.channel.equal_share] * len(draws)
        deadline_s = now_s + (self.scenario.server.deadline_s or math.inf)
        self.last_dispatched = []
        for (device, times_drawn), frequency_hz, share in zip(
            draws.items(), frequencies_hz, shares, strict=True
        ):
            index = cell.jobs.item(device)
            cell.jobs[device] = index + 1
            battery_j, leaves_s = cell.presence.take(device, now_s)
            job = Job(
                *(
                    self._updates,
                    self.rounds + 1,
                    self._dispatches,
                    device,
                    times_drawn,
                    index,
                    self._version,
                ),
                *(
                    now_s,
                    cell.fleet.actual_cycles(device, index),
                    frequency_hz,
                    share,
                    fades.at(device, now_s),
                ),
                *(battery_j, deadline_s, leaves_s),
            )
            self._learner.download(job.update)
            self._env.process(self._lives.process(job))
            self._in_flight[job.update] = job
            self.last_dispatched.append(job)
            self._updates += 1
        self._dispatches += 1
        fades.renew(cell.measured.union(draws))
        cell.measured.clear()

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
            self.reason = (
                f"diverged: training on device {job.device} in round {job.round} gave no finite loss"
            )
            return
        samples = 1.0 if self._policies.draws_by_size else self.cell.fleet.samples.item(job.device)
        arrival = Arrival(job.layers_decoded, samples, job.draws, staleness, job.transmission.probabilities)
        self._learner.receive(job.update, arrival)
        if job.layers_decoded:
            self._unmerged += 1
            if self._unmerged == self._rule.merge_every:
                self._merge()
        self._ended_in_round += 1
        if (
            not self._in_flight
            if self._rule.in_cohorts
            else self._ended_in_round == self.scenario.server.cohort
        ):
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
        self.recorder.updates.add(*row)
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
            self.recorder.evaluations.add(
                self.rounds, self._env.now, *score, totals["energy_j"], totals["bits"]
            )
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

    def device_columns(self) -> dict[str, np.ndarray]:
        """The `devices` table."""
        fleet, channel = self.cell.fleet, self.cell.channel
        return {
            "device": np.arange(len(fleet.samples)),
            "samples": fleet.samples.astype(np.int64),
            "heterogeneity": fleet.heterogeneity,
            "cycles_per_sample": fleet.cycles_per_sample,
            "min_frequency_hz": fleet.min_frequency_hz,
            "max_frequency_hz": fleet.max_frequency_hz,
            "capacitance": fleet.capacitance,
            "power_w": channel.power_w,
            "mean_snr_db": channel.nominal_snr_db(),
            "shadowing_db": channel.shadowing_db,
            "battery_j": fleet.battery_j,
            "idle_power_w": fleet.idle_power_w,
        } | {
            CLASS_COUNT.format(name=name): counts
            for name, counts in self._learner.workload.class_counts.items()
        }
