"""The environment in which an agent sets any of a plan's fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from simfl.agent.training_ground import Episode
from simfl.errors import InputError
from simfl.gym.actions import FEATURES, Actions
from simfl.gym.stepping import LIMIT, Array, Question, SteppedRuns
from simfl.planning.frequency import fastest
from simfl.planning.plan import Plan
from simfl.planning.results import Results
from simfl.planning.selection import selection_rules
from simfl.planning.views import Candidates
from simfl.plugins import make
from simfl.runner.assembly import learnt_policy, make_learner, silent
from simfl.runner.building import build_simulation, drop_cost
from simfl.scenario import Source, read_scenario
from simfl.scenario.portable import PortableScenario


class Step(NamedTuple):
    """What has happened since the last step, from which a reward is made."""

    elapsed_s: float
    energy_j: float
    accuracy_gain: float
    """The rise in the full depth's accuracy; 0 in a timing-only run."""

    cost: float
    """σ · `elapsed_s` + (1 − σ) · `energy_j` + `cpu.drop_cost` for each update that was missed."""

    results: Results
    """The jobs of the dispatches that have ended."""


class PlanEnv(SteppedRuns):
    """An episode is the scenario itself, training included, with a new seed.

    `actions` names the fields of the plan that the agent sets; the scenario's policies set the others. The reward is
    `reward(step)`, or else minus the step's cost.
    """

    def __init__(
        self,
        scenario: Source = "default",
        overrides: Mapping[str, Any] | None = None,
        actions: Sequence[str] = ("frequency_hz", "power_w"),
        reward: Callable[[Step], float] | None = None,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        resolved = read_scenario(scenario, overrides)
        if resolved.server.planner is not None:
            raise InputError("server.planner must be unset here, as the agent is the planner")
        self._portable, self._score = PortableScenario(resolved), reward or (lambda step: -step.cost)
        self._actions = Actions(actions, resolved.devices.count, resolved.server.cohort)
        if reward is None and (unpriced := {"steps", "bits", "weights"}.intersection(self._actions.fields)):
            raise InputError(
                f"the action {min(unpriced)} trades cost against accuracy, so give a reward that counts both, "
                "such as reward=lambda step: 100 * step.accuracy_gain - step.cost"
            )
        shape = (self._actions.rows, len(self._actions.fields))
        self.action_space = gymnasium.spaces.Box(-1, 1, (shape[0] * shape[1],), np.float32)
        self.observation_space = gymnasium.spaces.Box(-LIMIT, LIMIT, (shape[0], 1 + len(FEATURES)), np.float32)
        self._agent: Any = fastest if "frequency_hz" in self._actions.fields else None
        self._begin(resolved.seed)
        self._actions.typical = self._actions.features(self._question).mean(axis=0)

    def as_planner(self, act: Callable[[Array], Array]) -> type:
        """Make a `server.planner` for `simfl.run` from a function that maps an observation to an action."""
        actions, portable = self._actions, self._portable

        class Agent:
            def __init__(self) -> None:
                server = portable.open().server
                self._select = make("server.sampling", server.sampling, selection_rules(server.candidates))
                self.observe = getattr(self._select, "observe", None)

            def plan(self, candidates: Candidates, count: int) -> Plan:
                picked = self._select(candidates, count)
                question = (candidates, count, picked if isinstance(picked, Plan) else Plan(picked))
                return (
                    actions.plan(question, act(actions.observation(question))) if len(question[2].devices) else picked
                )

        return Agent

    def _new_episode(self, seed: int) -> Episode:
        scenario = self._portable.open().model_copy(update={"seed": seed})
        learner = make_learner(scenario)
        # A DDPG agent, if the scenario has one, is trained once and serves every episode.
        self._agent = self._agent or learnt_policy(scenario, learner.workload, silent)
        simulation = build_simulation(scenario, learner, self._agent)
        self._before: tuple[float, float, float | None] = (0.0, 0.0, None)
        return Episode(simulation, scenario, drop_cost(scenario, simulation.run.network.fleet))

    def _observe(self, question: Question) -> Array:
        if self._before[2] is None and self._episode:
            self._before = (0.0, 0.0, self._episode.simulation.run.accuracy)
        return self._actions.observation(question)

    def _plan(self, question: Question, action: Array) -> Plan:
        return self._actions.plan(question, action)

    def _reward(self, episode: Episode) -> float:
        run, jobs = episode.simulation.run, [job for jobs in self._take_ended() for job in jobs]
        totals = run.totals()
        now = (totals["time_s"], totals["energy_j"], run.accuracy)
        elapsed_s, energy_j, gain = np.subtract(now, self._before).tolist()  # type: ignore[arg-type]
        cost, self._before = episode.cost(energy_j, sum(episode.measures(job)[1] for job in jobs), elapsed_s), now
        if run.ending and run.ending != "accuracy":
            cost += episode.cost_of_jobs_never_run(self._draws)
        return float(self._score(Step(elapsed_s, energy_j, gain, cost, Results(jobs, now[0], []))))
