"""Lower bounds on the cost of a run with batteries, for a policy that knows the future.

They are for synchronous rounds in which every device takes part. Two things tie the devices' jobs together, and each is
replaced by something that can only make a run cheaper:

- A battery's limit becomes a price on its energy, less the worth of the whole battery (the Lagrangian dual).
- A round's longest time becomes a weighted mean of its jobs' times. The weights are each job's chance of being the
  slowest, if the jobs aimed at certain times.

Each job can then be solved alone. Any prices and any aims give a true bound, so the search need not find the best.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri, softmax

import simfl

FREQUENCIES, QUANTILES, SEARCH_STEPS = 200, 100, 150
SMALLEST_SPREAD = 0.01
"""Aims that differ by less than about this part share the weight, or the search would jump between them."""


class Jobs:
    """What each job would cost at each frequency. Axes run over rounds, devices, frequencies and cycles drawn."""

    def __init__(self, scenario: simfl.Scenario, *, knows_cycles: bool) -> None:
        # A run at full speed and without batteries supplies the fades, the uploads' energy and the cycles.
        variation = scenario.devices.cycle_variation
        keys = {"cpu.policy": "max", "devices.battery_j": 1e9, "devices.cycle_variation": variation * knows_cycles}
        probe = simfl.run(scenario, keys)
        jobs, devices, deadline_s = probe.updates, probe.devices, scenario.server.deadline_s
        snr = jobs.fade * 10 ** (devices.mean_snr_db[jobs.device].to_numpy() / 10)
        jobs = jobs.assign(
            radio_j=jobs.energy_j - jobs.compute_energy_j,
            quickest_s=jobs.bits.max() / (jobs.bandwidth_hz * np.log2(1 + snr)),
        )
        cycles, radio_j, quickest_s = (
            jobs.pivot(index="round", columns="device", values=name).to_numpy()[..., None, None]
            for name in ("cycles", "radio_j", "quickest_s")
        )
        frequency_hz = np.geomspace(devices.min_frequency_hz, devices.max_frequency_hz, FREQUENCIES).T[..., None]

        self.spread = 0.0 if knows_cycles else np.sqrt(np.log1p(variation**2))
        self.draws = ndtri((np.arange(QUANTILES) + 0.5) / QUANTILES) if self.spread else np.zeros(1)
        needed_s = cycles / frequency_hz * np.exp(self.spread * (self.draws - self.spread / 2))
        delivered = needed_s + quickest_s <= deadline_s
        self.aims = np.log(cycles / frequency_hz)[..., 0]
        self.time_s = np.minimum(needed_s, deadline_s)
        compute_j = (devices.capacitance.to_numpy()[:, None, None] * frequency_hz**3 * self.time_s).mean(axis=-1)
        self.drawn_j = compute_j + (radio_j * delivered).mean(axis=-1)
        missed = 1 - delivered.mean(axis=-1)
        self.cost_but_time = (1 - scenario.cpu.time_weight) * compute_j + scenario.cpu.drop_cost * missed

    def weights(self, aims: np.ndarray) -> np.ndarray:
        """Give each job's weight in its round's time, for each draw of its own cycles."""
        if not self.spread:
            return softmax(aims / SMALLEST_SPREAD, axis=1)[..., None]
        leads = (aims[:, :, None] - aims[:, None, :])[..., None] / self.spread + self.draws
        chances = np.exp(log_ndtr(leads).sum(axis=2) - log_ndtr(self.draws))
        return chances / chances.mean(axis=-1, keepdims=True).sum(axis=1, keepdims=True)


def hindsight_bound(scenario: simfl.Scenario, *, knows_cycles: bool) -> float:
    """Give the bound for a policy that knows every fade and, if `knows_cycles`, the cycles that each job will draw."""
    jobs, drop_cost = Jobs(scenario, knows_cycles=knows_cycles), scenario.cpu.drop_cost
    battery_j = simfl.run(scenario, {"cpu.policy": "max", "rounds": 1}).devices.battery_j.to_numpy()
    rounds = np.arange(scenario.rounds)[:, None]
    prices, aims, bound = np.ones(len(battery_j)), np.zeros(jobs.aims.shape[:2]), -np.inf
    for step in range(SEARCH_STEPS):
        time_s = (jobs.time_s @ jobs.weights(aims)[..., None])[..., 0] / len(jobs.draws)
        costs = scenario.cpu.time_weight * time_s + jobs.cost_but_time + prices[:, None] * jobs.drawn_j
        best = costs.argmin(axis=-1)[..., None]
        cost, drawn_j, aimed = (np.take_along_axis(of, best, -1)[..., 0] for of in (costs, jobs.drawn_j, jobs.aims))
        # A device must take every job until its battery is empty, and each later one costs `drop_cost`.
        by_lifetime = np.cumsum(np.vstack([np.zeros(len(prices)), cost - drop_cost]), axis=0)
        alive = rounds < by_lifetime.argmin(axis=0)
        bound = max(bound, by_lifetime.min(axis=0).sum() + drop_cost * cost.size - prices @ battery_j)

        pace = 3 / (step + 6)
        prices *= np.exp(4 * pace * np.clip((drawn_j * alive).sum(axis=0) / battery_j - 1, -1, 1))
        aimed = np.where(alive, aimed, aimed.min() - 1)
        aims += pace * min(1, 4 * max(jobs.spread, SMALLEST_SPREAD)) * (aimed - aims)
    return bound
