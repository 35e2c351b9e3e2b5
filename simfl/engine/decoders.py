"""A base station's decoders, first come first served."""

import heapq
from collections import deque

import simpy

from simfl.engine.job import Job


class Decoders:
    """A pool of decoders. Unlike `simpy.Resource`, it says which one a job got, and a free one costs no event."""

    def __init__(self, env: simpy.Environment, count: int) -> None:
        self._env, self._free = env, list(range(count))
        self._waiting: deque[tuple[Job, simpy.Event]] = deque()

    def claim(self, job: Job) -> simpy.Event | None:
        """Set `job.decoder` now, or give the event at which it will be set."""
        if self._free:
            job.decoder = heapq.heappop(self._free)
            return None
        self._waiting.append((job, turn := self._env.event()))
        return turn

    def release(self, job: Job) -> None:
        """Pass the job's decoder on to the job that has waited longest, or free it."""
        if self._waiting:
            successor, turn = self._waiting.popleft()
            successor.decoder = job.decoder
            turn.succeed()
        else:
            heapq.heappush(self._free, job.decoder)
        job.decoder = -1
