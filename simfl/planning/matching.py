"""Chen et al., "A Joint Learning and Communications Framework for Federated Learning over Wireless Networks"."""

import numpy as np

from simfl.planning.plan import Plan, Wait
from simfl.planning.views import Candidates


class Matching:
    """Give each block of the band to one device, so that the most samples are expected to reach the server.

    A device may have a block only if its download and upload would take at most `max_delay_s`, and its job at most
    `max_energy_j`. The job must also fit its battery and, at full speed, the deadline.
    """

    def __init__(self, max_delay_s: float = np.inf, max_energy_j: float = np.inf) -> None:
        self._max_delay_s, self._max_energy_j = max_delay_s, max_energy_j

    def plan(self, candidates: Candidates, count: int) -> Plan | Wait:
        """Solve the assignment of devices to blocks, and keep its best `count` pairs."""
        from scipy.optimize import linear_sum_assignment

        view, blocks = candidates, candidates.free_blocks
        least_j = view.capacitance * view.cycles * view.min_frequency_hz**2
        left_s = view.deadline_s - view.cycles / view.max_frequency_hz - view.qpu_s
        columns = []
        for block in tuple(blocks) or (None,):
            upload_s = view.upload_s(block=block)
            in_time = view.download_s + upload_s <= np.minimum(left_s, self._max_delay_s)
            affordable = least_j + view.power_w * upload_s <= np.minimum(view.battery_j, self._max_energy_j)
            columns.append(view.samples * view.chance(block=block) * (in_time & affordable))
        expected = np.column_stack(columns)
        # The shuffle settles ties without favouring low numbers.
        shuffled = view.rng.permutation(len(view))
        if blocks:
            rows, matched = linear_sum_assignment(expected[shuffled], maximize=True)
        else:
            rows, matched = np.arange(len(view)), np.zeros(len(view), int)
        value = expected[shuffled[rows], matched]
        best = np.argsort(-value, kind="stable")[: min(count, np.count_nonzero(value))]
        if not len(best) and (least_j > view.battery_j).all() and len(view) == view.fleet_size:
            return Wait(np.inf)
        return Plan(view.devices[shuffled[rows[best]]], block=np.array(blocks)[matched[best]] if blocks else None)
