"""From the policies' decisions to jobs."""

import math
from typing import Any

import numpy as np

from simfl.cell.state import Cell
from simfl.control.policies import Policies
from simfl.control.views import Candidates, Cohort, Moment, Senders
from simfl.engine.job import Job


class Dispatcher:
    """A dispatch takes two calls, between which the cohort's CPU frequencies are chosen."""

    def __init__(self, cell: Cell, in_cohorts: bool) -> None:
        self._cell, self._policies = cell, Policies(cell)
        self._allocates = in_cohorts and not cell.channel.takes_turns
        self._time_allowed_s = cell.scenario.server.deadline_s or math.inf
        self._updates = self._dispatches = 0
        self._draws: dict[int, int] = {}

    def pick(self, now_s: float, round_: int, count: int) -> Cohort | None:
        """Up to `count` of the devices that are ready; None if the policy wants none."""
        moment = Moment(now_s, round_, self._dispatches)
        self._draws = self._policies.select(Candidates(self._cell, moment), count)
        return Cohort(self._cell, moment, np.array(list(self._draws))) if self._draws else None

    def make_jobs(self, cohort: Cohort, answer: Any, version: int) -> list[Job]:
        """Given the frequency policy's `answer`, and the `version` of the model that the jobs download."""
        cell, draws = self._cell, self._draws
        fleet, fades, (now_s, round_, dispatch) = cell.fleet, cell.channel.fades, cohort._moment
        frequencies_hz = self._policies.frequencies(cohort, answer)
        if self._allocates:
            shares = self._policies.shares(Senders(cohort, frequencies_hz))
        else:
            shares = [cell.channel.equal_share] * len(draws)
        jobs = []
        for device, frequency_hz, share in zip(draws, frequencies_hz, shares, strict=True):
            index = cell.jobs.item(device)
            cell.jobs[device] = index + 1
            battery_j, leaves_s = cell.presence.take(device, now_s)
            job = Job(
                self._updates,
                round_,
                dispatch,
                device,
                draws[device],
                1.0 if self._policies.draws_by_size else fleet.samples.item(device),
                index,
                version,
                now_s,
                fleet.actual_cycles(device, index),
                frequency_hz,
                share,
                fades.at(device, now_s),
                battery_j,
                now_s + self._time_allowed_s,
                leaves_s,
            )
            jobs.append(job)
            self._updates += 1
        self._dispatches += 1
        fades.renew(cell.measured.union(draws))
        cell.measured.clear()
        return jobs
