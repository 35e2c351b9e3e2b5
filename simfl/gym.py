"""The timing-only simulation as a Gymnasium environment. Importing this module registers `simfl/Frequency-v0`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from simfl.agent.costs import cost_of_jobs_never_run, dispatch_cost
from simfl.agent.features import FEATURES, HIGHEST, LOWEST, observe
from simfl.control.views import Cohort
from simfl.engine import Job
from simfl.errors import InputError
from simfl.physics import Floats
from simfl.runner.policy_training import twin_of
from simfl.scenario import Source, read_scenario

Array = NDArray[np.float32]
LIMIT = 20.0


class FrequencyEnv(gymnasium.Env[Array, Array]):
    """An episode is a run on newly drawn devices, and a step is one dispatch.

    The observation has a row per place in the cohort: 1 if the place is filled, then the device's features less their
    typical values. The action has an entry per place, from −1 for the device's lowest frequency to 1 for its highest,
    on a logarithmic scale. The reward is minus the cost of the dispatches that have ended since the last step.
    """

    _open: list[list[Job]]
    _draws: int

    def __init__(self, scenario: Source = "default", overrides: Mapping[str, Any] | None = None) -> None:
        resolved = read_scenario(scenario, overrides)
        self._twin, self._rounds, self._places = (twin_of(resolved, None), resolved.rounds, resolved.server.cohort)
        self.action_space = gymnasium.spaces.Box(-1, 1, (self._places,), np.float32)
        self.observation_space = gymnasium.spaces.Box(-LIMIT, LIMIT, (self._places, 1 + len(FEATURES)), np.float32)
        self._observation = partial(_observation, self._begin(0).mean(axis=0), self._places)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict]:
        super().reset(seed=seed)
        self._features = self._begin(int(self.np_random.integers(2**62, 2**63)))
        return self._observation(self._features), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict]:
        try:
            self._features = observe(self._decisions.send(_frequencies(self._features, action)))
        except StopIteration:
            self._features = self._features[:0]
        self._open.append(self._simulation.last_dispatched)
        self._draws += sum(job.draws for job in self._open[-1])
        ended = [jobs for jobs in self._open if all(job.outcome for job in jobs)]
        self._open = [jobs for jobs in self._open if not all(job.outcome for job in jobs)]
        cost, over = sum(dispatch_cost(self._simulation, jobs) for jobs in ended), len(self._features) == 0
        if over:
            cost += cost_of_jobs_never_run(self._simulation, self._draws)
        return self._observation(self._features), -float(cost), over, False, {}

    def as_policy(self, act: Callable[[Array], Array]) -> Callable[[Cohort], Floats]:
        """A `cpu.policy` for `simfl.run`, from a function that maps an observation to an action."""
        observation = self._observation  # Not `self`, so that a sweep can send the policy to its workers.

        def policy(cohort: Cohort) -> Floats:
            features = observe(cohort)
            return _frequencies(features, act(observation(features)))

        return policy

    def _begin(self, seed: int) -> Floats:
        self._simulation = self._twin.episode(seed, rounds=self._rounds)
        self._decisions = self._simulation.decisions()
        self._open, self._draws = [], 0
        if (cohort := next(self._decisions, None)) is None:
            raise InputError(f"the episode has no step: {self._simulation.reason}")
        return observe(cohort)


def _observation(typical: Floats, places: int, features: Floats) -> Array:
    observation = np.zeros((places, 1 + len(FEATURES)), np.float32)
    observation[: len(features), 0] = 1
    observation[: len(features), 1:] = np.clip(features - typical, -LIMIT, LIMIT)
    return observation


def _frequencies(features: Floats, action: Array) -> Floats:
    position = (np.clip(np.asarray(action, float)[: len(features)], -1, 1) + 1) / 2
    return np.exp(features[:, LOWEST] + position * (features[:, HIGHEST] - features[:, LOWEST]))


gymnasium.register("simfl/Frequency-v0", entry_point="simfl.gym:FrequencyEnv")
