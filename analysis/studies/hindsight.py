"""A lower bound on the cost of a run with batteries, for a policy that knows every job's cycles and fade beforehand."""

import numpy as np
from scipy.optimize import minimize

import simfl

TIMES = 400


def hindsight_bound(scenario: simfl.Scenario) -> float:
    """Give the Lagrangian dual of the batteries' limits, for synchronous rounds in which every device takes part.

    A run at full speed and without batteries supplies the cycles, the fades and the uploads' energy. The bound is
    generous in one more way: any job may be given up for its drop cost alone.
    """
    probe = simfl.run(scenario, {"cpu.policy": "max", "devices.battery_j": 1e9})
    battery_j = simfl.run(scenario, {"cpu.policy": "max", "rounds": 1}).devices.battery_j.to_numpy()
    jobs, devices, weight = probe.updates, probe.devices, scenario.cpu.time_weight
    jobs = jobs.assign(
        radio_j=jobs.energy_j - jobs.compute_energy_j,
        quickest_s=jobs.bits
        / (jobs.bandwidth_hz * np.log2(1 + jobs.fade * 10 ** (devices.mean_snr_db[jobs.device].to_numpy() / 10))),
    )
    cycles, radio_j, quickest_s, outcome = (
        jobs.pivot(index="round", columns="device", values=name).to_numpy()[:, None, :]
        for name in ("cycles", "radio_j", "quickest_s", "outcome")
    )

    # A round is charged the start of the interval in which its slowest job ends, and its jobs may use all of it.
    edges_s = np.linspace(0, scenario.server.deadline_s, TIMES + 1)
    allowed_s = np.minimum(edges_s[1:, None], scenario.server.deadline_s - quickest_s)
    frequency_hz = np.maximum(cycles / allowed_s, devices.min_frequency_hz.to_numpy())
    possible = (outcome == "delivered") & (allowed_s > 0) & (frequency_hz <= devices.max_frequency_hz.to_numpy())
    compute_j = np.where(possible, devices.capacitance.to_numpy() * cycles * frequency_hz**2, 0)
    drawn_j = np.where(possible, compute_j + radio_j, 0)

    def negated_dual(prices: np.ndarray) -> tuple[float, np.ndarray]:
        done = np.where(possible, (1 - weight) * compute_j + prices * drawn_j, np.inf)
        rounds = weight * edges_s[:-1] + np.minimum(done, scenario.cpu.drop_cost).sum(axis=2)
        best = np.arange(len(rounds)), rounds.argmin(axis=1)
        spent_j = (drawn_j[best] * (done[best] < scenario.cpu.drop_cost)).sum(axis=0)
        return prices @ battery_j - rounds[best].sum(), battery_j - spent_j

    # Any prices give a true bound, so the search need not end at the very best.
    start, bounds = np.ones(len(battery_j)), [(0, None)] * len(battery_j)
    return -minimize(negated_dual, start, jac=True, bounds=bounds, options={"maxfun": 100}).fun
