"""A scenario's three policies, whose every answer is checked."""

import math
from collections import Counter
from typing import Any

import numpy as np

from simfl.cell.state import Cell
from simfl.control import allocation, frequency, selection
from simfl.control.views import Candidates, Cohort, Senders
from simfl.errors import InputError
from simfl.plugins import choose, plugin_name
from simfl.scenario import Scenario


class Policies:
    """Selection and allocation. Frequencies come from outside, so that an agent can learn to give them."""

    def __init__(self, cell: Cell) -> None:
        self._cell, self._scenario = cell, cell.scenario
        self._select = choose("server.sampling", cell.scenario.server.sampling, selection.POLICIES)
        self._allocate = choose("radio.allocation", cell.scenario.radio.allocation, allocation.policies())
        self.draws_by_size = self._select is selection.weighted
        """Whether data size has already counted in the draw, and so must not count again in the merge."""

    def select(self, candidates: Candidates, count: int) -> dict[int, int]:
        """How often each picked device was drawn, in ascending order of device."""
        answer = self._select(candidates, count)
        picked = self._numbers("server.sampling", answer, int)
        if len(picked) > count:
            raise self._fault("server.sampling", f"{len(picked)} devices where at most {count} were wanted")
        ready = self._cell.presence.ready
        for device in picked:
            if not (0 <= device < len(ready) and ready[device]):
                raise self._fault("server.sampling", f"device {device}, which is not among the candidates")
        picked.sort()
        draws = dict.fromkeys(picked, 1)
        return draws if len(draws) == len(picked) else Counter(picked)

    def frequencies(self, cohort: Cohort, answer: Any) -> list[float]:
        """The frequency policy's answer, rounded up to the devices' steps."""
        fleet = self._cell.fleet
        chosen = self._one_each("cpu.policy", answer, len(cohort))
        for device, frequency_hz in zip(cohort._devices.tolist(), chosen, strict=True):
            lowest, highest = fleet.min_frequency_hz.item(device), fleet.max_frequency_hz.item(device)
            if not lowest * (1 - 1e-9) <= frequency_hz <= highest * (1 + 1e-9):
                raise self._fault(
                    "cpu.policy",
                    f"{frequency_hz:g} Hz for device {device}, whose range is {lowest:g} to {highest:g} Hz",
                )
        if self._scenario.devices.frequency_steps:
            return cohort._processors.rounded_up(np.array(chosen)).tolist()
        return chosen

    def shares(self, senders: Senders) -> list[float]:
        shares = self._one_each("radio.allocation", self._allocate(senders), len(senders))
        for device, share in zip(senders._devices.tolist(), shares, strict=True):
            if not share >= 0:
                raise self._fault("radio.allocation", f"a share of {share:g} for device {device}")
        total = math.fsum(shares)
        if total > 1 + 1e-6:
            raise self._fault("radio.allocation", f"shares that sum to {total:.7g}, more than the whole band")
        return [share / total for share in shares] if total > 1 + 1e-12 else shares

    def _one_each(self, key: str, answer: Any, devices: int) -> list[float]:
        numbers = self._numbers(key, answer, float)
        if len(numbers) == 1 and np.ndim(answer) == 0:
            return numbers * devices
        if len(numbers) != devices:
            raise self._fault(key, f"{len(numbers)} values for {devices} devices")
        return numbers

    def _numbers(self, key: str, answer: Any, kind: type) -> list[Any]:
        try:
            numbers = np.array(answer, ndmin=1)
        except ValueError:
            numbers = np.array([None])
        if numbers.ndim > 1 or (numbers.size and numbers.dtype.kind not in ("iu" if kind is int else "iuf")):
            wanted = "device numbers" if kind is int else "one number per device"
            raise self._fault(key, f"{answer!r:.80} instead of {wanted}")
        return numbers.tolist()

    def _fault(self, key: str, answer: str) -> InputError:
        return InputError(f"{key} = {plugin_name(self._scenario.get(key))} returned {answer}")


def fixed_frequency_policy(scenario: Scenario) -> frequency.FrequencyPolicy:
    """The scenario's frequency policy, if it is not a learned one."""
    return choose("cpu.policy", scenario.cpu.policy, frequency.policies(scenario))
