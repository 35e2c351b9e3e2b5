"""Numbered slots, first come first served."""

import heapq
from collections import OrderedDict

import simpy

from simfl.engine.job import Job


class Pool:
    """Unlike `simpy.Resource`, it says which slot a job got, and a free slot costs no event."""

    def __init__(self, env: simpy.Environment, slots: int) -> None:
        self._env, self._free = env, list(range(slots))
        self._waiting: OrderedDict[Job, simpy.Event] = OrderedDict()

    def claim(self, job: Job) -> simpy.Event | None:
        """Set `job.slot` now, or return the event at which it will be set."""
        if self._free:
            job.slot = heapq.heappop(self._free)
            return None
        self._waiting[job] = turn = self._env.event()
        return turn

    def release(self, job: Job) -> None:
        """Give up the job's slot, or its place in the queue."""
        if job.slot < 0:
            del self._waiting[job]
        elif self._waiting:
            successor, turn = self._waiting.popitem(last=False)
            successor.slot = job.slot
            turn.succeed()
        else:
            heapq.heappush(self._free, job.slot)
        job.slot = -1
