"""A whole simulation, to be run to its end or from one decision to the next."""

from collections.abc import Generator

import simpy

from simfl.engine.dispatching import Dispatching
from simfl.engine.rounds import Rounds
from simfl.engine.run import Run
from simfl.engine.server import Server
from simfl.planning.plan import Plan, Wait
from simfl.planning.views import Candidates


class Simulation:
    """The driver of a `Run`. It starts the servers, and moves the clock until the run has ended."""

    def __init__(self, run: Run, rounds: Rounds) -> None:
        self.run, self._rounds, self._dispatching = run, rounds, Dispatching(run)
        count = run.network.links.cells if rounds.has_edges else 1
        run.servers = [
            Server(number, rounds.merge_every, run.clock, run.learner, run.recorder) for number in range(count)
        ]

    def complete(self) -> None:
        """Simulate to the end."""
        run, step = self.run, self.run.clock.step
        self._begin()
        while not run.ending:
            step()
        run.close()

    def decisions(self) -> Generator[tuple[Candidates, int, Plan], Plan | Wait, None]:
        """Simulate, pausing at each plan to yield the candidates, the places and the plan, and to be sent a new one."""
        run, paused = self.run, []

        def pause(candidates: Candidates, count: int, plan: Plan) -> simpy.Event:
            paused.append(((candidates, count, plan), resume := run.clock.event()))
            return resume

        self._dispatching.revise = pause
        self._begin()
        while not run.ending:
            run.clock.step()
            if paused:
                question, resume = paused.pop()
                run.clock.wake(resume, (yield question))
        run.close()

    def _begin(self) -> None:
        self.run.evaluate()
        self.run.clock.process(self._rounds.process(self.run, self._dispatching))
