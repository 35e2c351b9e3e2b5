"""The `optimal` CPU rule: the frequencies of least cost among those that leave time for the upload."""

import math

import numpy as np

from simfl.physics import Floats
from simfl.physics.compute import Processors, best_for_cohort, best_for_sum
from simfl.planning.allocation import rate_problem, served
from simfl.planning.views import Cohort, Senders
from simfl.radio.adaptive import Adaptive
from simfl.radio.orthogonal import Ofdma, Tdma
from simfl.scenario.sections.devices import Cpu

_DEVIATIONS = 3
"""The margin for a job whose cycles vary."""

_UNKNOWN_AIRTIME = 10
"""The margin, as a factor, for an airtime that depends on a fade or on interference that is not yet known."""


class Cheapest:
    """Minimise σ · time + (1 − σ) · energy of the computing, without missing a deadline that full speed would meet."""

    def __init__(
        self, cpu: Cpu, leaving_cost_per_s: Floats | None, shares_follow_need: bool, rounds: int, turnout: float
    ) -> None:
        """`leaving_cost_per_s` is each device's chance of leaving in a second, times the cost of a lost update.

        `shares_follow_need` says whether the allocation gives more band to a sender that would else be late.
        `turnout` is the part of the fleet that has a job in each of the run's `rounds`.
        """
        self._weight, self._sums = cpu.time_weight, cpu.objective == "sum"
        self._leaving_cost_per_s, self._shares_follow_need = leaving_cost_per_s, shares_follow_need
        self._rounds, self._turnout = rounds, turnout

    def __call__(self, cohort: Cohort) -> Floats:
        cpus = cohort._processors
        if self._leaving_cost_per_s is not None:
            price = self._leaving_cost_per_s[cohort._devices] + self._weight * self._sums
            cpus = cpus._replace(needed=np.cbrt(price / np.maximum(2 * (1 - self._weight) * cpus.capacitance, 1e-300)))
        best = self._best(cpus, cohort.cycles)
        return best if cohort.deadline_s == math.inf else self._in_time(cohort, cpus, best)

    def _best(self, cpus: Processors, cycles: Floats) -> Floats:
        return best_for_sum(cpus, self._weight) if self._sums else best_for_cohort(cpus, cycles, self._weight)

    def _in_time(self, cohort: Cohort, cpus: Processors, best: Floats) -> Floats:
        cycles, spread = cohort.cycles, cohort._network.fleet.cycle_spread
        allowed_s = np.maximum(cohort.deadline_s - cohort.download_s, 0)
        spare_s = allowed_s - cohort.qpu_s
        least_s, most_s = self._upload_s(cohort, cpus, best)
        most_cycles = cycles * math.exp(_DEVIATIONS * spread)
        needed = most_cycles / np.maximum(spare_s - most_s * (1 + 1e-6), 1e-100)
        if (needed > (affordable := self._affordable_hz(cohort))).any():
            # A margin that empties the battery early would lose more jobs than it saves.
            barely = cycles / np.maximum(spare_s - np.maximum(least_s, cohort.upload_s()) * (1 + 1e-6), 1e-100)
            needed = np.minimum(needed, np.maximum(affordable, barely))
        if (needed <= best).all():
            return best
        hopeless = cycles * math.exp(-2 * _DEVIATIONS * spread) / cpus.highest + least_s > spare_s * (1 + 1e-9)
        # A device that may send part of its work gains a step from every cycle.
        hopeless &= not cohort._network.partial_work
        cpus = cpus._replace(needed=np.where(hopeless, 0, np.maximum(needed, cpus.needed)))
        # A job that the deadline will stop anyway may as well crawl, and then the others need not hurry either.
        choices = np.array([self._best(cpus, cycles), cpus.least()])
        times_s = np.minimum(cycles / choices, allowed_s)
        energy_costs = (1 - self._weight) * cpus.capacitance * choices**3 * times_s
        if self._sums:
            return np.choose((self._weight * times_s + energy_costs).argmin(axis=0), choices)
        return choices[(self._weight * times_s.max(axis=1) + energy_costs.sum(axis=1)).argmin()]

    def _affordable_hz(self, cohort: Cohort) -> Floats:
        """Give the frequency at which each device would compute away half its battery by the end of the run."""
        jobs_left = 1 + (self._rounds - cohort.round) * self._turnout
        return np.sqrt(cohort.battery_j / np.maximum(2 * jobs_left * cohort.capacitance * cohort.cycles, 1e-100))

    def _upload_s(self, cohort: Cohort, cpus: Processors, best: Floats) -> tuple[Floats, Floats]:
        """Give the least time that each upload can need after the computing, and the time to keep free for it."""
        medium, workload, bits = cohort._network.medium, cohort._network.fleet.workload, cohort.bits
        if cohort._choices.bits is None:
            # A compressor's next upload may be larger than its last.
            bits = np.maximum(bits, np.cumsum(workload.layer_bits)[workload.depths[cohort._devices] - 1])
        steady, airtimes_s = np.array_equal(bits, cohort.bits), cohort._safe_upload_s(bits=bits)
        if not (isinstance(medium, Ofdma) and medium.coding.airtime_is_known):
            turns = len(cohort) if isinstance(medium, Tdma) else 1
            return np.zeros(len(cohort)), _UNKNOWN_AIRTIME * turns * airtimes_s
        if isinstance(medium, Tdma):
            turns_s = airtimes_s
            if isinstance(medium.coding, Adaptive):
                # A sender that saves energy holds the band for longer than it must.
                turns_s = np.maximum(turns_s, rate_problem(Senders(cohort, cpus.highest.tolist())).plan(1.0)[0])
            return airtimes_s * steady, np.full(len(cohort), turns_s[airtimes_s < cohort.deadline_s].sum())
        if isinstance(medium.coding, Adaptive) and self._shares_follow_need:
            airtimes_s = cohort.upload_s(_enough_band(cohort, cpus, best), bits=bits)
        return airtimes_s * steady, airtimes_s


def _enough_band(cohort: Cohort, cpus: Processors, best: Floats) -> Floats:
    """Give shares with which as many are in time as at full speed, and with which `best` stays in time if it can."""
    shares = np.zeros(len(cohort))
    with np.errstate(all="ignore"):
        for frequencies in (best, cpus.highest):
            senders = Senders(cohort, frequencies.tolist())
            floors = rate_problem(senders).floors()
            places = served(floors, senders)
            if len(places) > np.count_nonzero(shares):
                shares = np.zeros(len(cohort))
                shares[places] = floors[places] / floors[places].sum()
            if shares.all():
                return shares
    # Where devices may stop early, the allocation leaves none of them without band.
    return np.full(len(cohort), 1 / len(cohort)) if cohort._network.partial_work else shares
