"""What both environments share: an episode is a run, and a step is one dispatch."""

from collections.abc import Generator
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from simfl.agent.training_ground import Episode
from simfl.engine import Job
from simfl.errors import InputError
from simfl.planning.plan import Plan
from simfl.planning.views import Candidates
from simfl.runner.assembly import reproducible_arithmetic

Array = NDArray[np.float32]
Question = tuple[Candidates, int, Plan]
"""The candidates, the free places, and the plan that the scenario's own rule gave."""

LIMIT = 20.0
"""No entry of an observation is larger in size."""


class SteppedRuns(gymnasium.Env[Array, Array]):
    """An environment whose episodes are runs.

    An episode is `truncated` when its rounds are over, and `terminated` when it ends for any other reason.
    """

    _episode: Episode | None = None
    _decisions: Generator[Question, Any, None]
    _question: Question

    def __init__(self, render_mode: str | None) -> None:
        if render_mode is not None:
            raise InputError(f"render_mode = {render_mode!r}: these environments draw nothing, so it must be None")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict]:
        super().reset(seed=seed)
        self._begin(int(self.np_random.integers(2**62, 2**63)))
        self._observation = self._observe(self._question)
        return self._observation, {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict]:
        if self._episode is None or self._episode.simulation.run.ending:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        run = self._episode.simulation.run
        with reproducible_arithmetic():
            question = self._resume(self._plan(self._question, action))
        # At the end there is nothing new to see, so the last observation stands.
        if question is not None:
            self._question, self._observation = question, self._observe(question)
        truncated = run.ending == "rounds"
        return self._observation.copy(), self._reward(self._episode), bool(run.ending) and not truncated, truncated, {}

    def close(self) -> None:
        if self._episode is not None:
            self._episode.simulation.run.learner.close()
        self._episode = None

    def _begin(self, seed: int) -> None:
        self.close()
        self._dispatched: list[list[Job]] = []
        with reproducible_arithmetic():
            self._episode = self._new_episode(seed)
            self._episode.simulation.run.on_dispatch = self._dispatched.append
            self._decisions = self._episode.simulation.decisions()
            question = self._resume(None)
        if question is None:
            raise InputError(f"the episode has no step: {self._episode.simulation.run.reason}")
        self._question, self._draws = question, 0

    def _resume(self, plan: Plan | None) -> Question | None:
        try:
            return self._decisions.send(plan)
        except StopIteration:
            return None

    def _take_ended(self) -> list[list[Job]]:
        """Give the dispatches whose jobs have all ended since the last call."""
        over = [all(job.end_s >= 0 for job in jobs) for jobs in self._dispatched]
        ended = [jobs for jobs, done in zip(self._dispatched, over, strict=True) if done]
        self._dispatched[:] = [jobs for jobs, done in zip(self._dispatched, over, strict=True) if not done]
        self._draws += sum(job.draws for jobs in ended for job in jobs)
        return ended

    def _new_episode(self, seed: int) -> Episode:
        raise NotImplementedError

    def _observe(self, question: Question) -> Array:
        raise NotImplementedError

    def _plan(self, question: Question, action: Array) -> Plan:
        raise NotImplementedError

    def _reward(self, episode: Episode) -> float:
        raise NotImplementedError


def on_log_scale(action: Any, lowest: Any, highest: Any) -> Any:
    """Map −1 to `lowest` and 1 to `highest`, with equal ratios for equal steps."""
    return lowest * (highest / lowest) ** ((np.clip(np.asarray(action, float), -1, 1) + 1) / 2)
