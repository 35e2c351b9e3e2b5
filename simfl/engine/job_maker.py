"""Turning what the planner and the policies decided into jobs."""

import math

import numpy as np

from simfl.engine.job import Job
from simfl.learning.interface import Learner, Order
from simfl.planning.network import Network
from simfl.planning.planning import Assignment
from simfl.planning.views import Senders
from simfl.randomness import uniform_pair


class JobMaker:
    """The source of a run's jobs. It numbers them, marks their devices busy, and tells the learner and the medium."""

    def __init__(self, network: Network, learner: Learner) -> None:
        self._network, self._learner = network, learner
        self._updates = self._dispatches = 0

    def make_jobs(self, assignment: Assignment, versions: list[int]) -> list[Job]:
        """Make a dispatch's jobs. `versions` counts the merges of each server: of the only one, or of each cell's."""
        cohort, draws, frequencies_hz, shares, weights = assignment
        planned_steps, planned_bits, planned_w, blocks = cohort._choices
        network, devices, now_s, round_ = self._network, list(draws), cohort.time_s, cohort.round
        fleet, links, knowledge = network.fleet, network.links, network.knowledge
        cells = cohort.cell.tolist() if links.cells > 1 else None
        downloads = network.downlink.send(devices, now_s)
        upload_s = self._time_to_keep_s(assignment) if network.partial_work else []
        dispatch, deadline_s, holds_power = self._dispatches, now_s + network.deadline_s, planned_w is not None
        jobs = []
        for place, device in enumerate(devices):
            index = knowledge.jobs.item(device)
            knowledge.jobs[device], knowledge.last_round[device] = index + 1, round_
            battery_j, leaves_s = network.availability.take(device, now_s)
            share, fade, idle_w = shares[place], links.fades.at(device, now_s), fleet.idle_power_w.item(device)
            power_w = planned_w.item(place) if holds_power else links.power_w.item(device)  # type: ignore[union-attr]
            update, rank = self._updates + place, 1 + uniform_pair(network.seed, b"tie", device, index)[0]
            job = Job(update, dispatch, device, share, power_w, holds_power, fade, deadline_s, battery_j, idle_w, rank)
            # Setting the other fields takes a quarter of the time of passing them by keyword.
            job.round, job.draws, job.weight = round_, draws[device], weights[place]
            job.start_s, job.since_s, job.leaves_s = now_s, now_s, leaves_s
            job.can_stop = deadline_s < math.inf or leaves_s < math.inf or battery_j < math.inf
            job.cycles = fleet.cycles.item(device) * fleet.cycle_factor(device, index)
            job.steps, job.qpu_s = int(fleet.steps.item(device)), fleet.qpu_s.item(device)
            job.frequency_hz, job.bandwidth_hz = frequencies_hz[place], share * links.bandwidth_hz
            job.known_fade, job.download = fade if network.medium.knows_fade else 1.0, downloads[place]
            if cells:
                job.cell, job.server = cells[place], cells[place] if len(versions) > 1 else 0
            if blocks is not None:
                job.block = int(blocks.item(place))
            job.version = versions[job.server]
            steps = None if planned_steps is None else int(planned_steps.item(place))
            if network.partial_work:
                steps = self._steps_in_time(job, steps, upload_s[place])
            if steps is not None:
                size = float(fleet.job_size(device, steps))
                job.steps, job.cycles, job.qpu_s = steps, job.cycles * size, job.qpu_s * size
            bits = None if planned_bits is None else int(planned_bits.item(place))
            self._learner.start(Order(update, device, index, round_, job.server, steps, bits))
            jobs.append(job)
        self._updates, self._dispatches = self._updates + len(jobs), self._dispatches + 1
        links.fades.renew(devices)
        network.medium.expect(jobs)
        return jobs

    def _time_to_keep_s(self, assignment: Assignment) -> list[float]:
        """Estimate how long before its deadline each device must stop training."""
        senders = Senders(assignment.cohort, assignment.frequencies_hz)
        airtimes_s = senders._safe_upload_s(np.maximum(assignment.shares, 1e-30))
        return self._network.medium.time_to_keep_s(airtimes_s, senders.busy_s).tolist()

    def _steps_in_time(self, job: Job, planned: int | None, upload_s: float) -> int | None:
        """Give the steps after which a device stops so as to send by its deadline, if it cannot take them all."""
        left_s = self._network.deadline_s - job.download.attempts * job.download.attempt_s - upload_s
        job_s = job.cycles / job.frequency_hz + job.qpu_s
        step_s = job_s * float(self._network.fleet.job_size(job.device, 1))
        needed_s = job_s if planned is None else planned * step_s
        if needed_s <= left_s or not left_s >= step_s:
            return planned
        steps = int(left_s / step_s)
        job.undone = 1 - steps * step_s / needed_s
        return steps
