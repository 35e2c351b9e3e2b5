"""Deep deterministic policy gradient, on a scenario's twin.

Beside the textbook's actor, critic, target networks, replay and exploration noise, there are three departures:

- The critic scores one device's choice in three parts: its energy and loss, its time, and its later jobs. A cohort's
  cost is put together from these as the objective says, so the gradient of the time reaches the slowest device only.
- The critic predicts each part's logarithm, and is fitted to its mean. That makes it indifferent to units.
- The networks learn between episodes, when every job's outcome is known.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from simfl.agent.experience import Episode, Replay, play
from simfl.agent.features import FEATURES, HIGHEST, LOWEST
from simfl.agent.networks import Adam, Array, Network
from simfl.agent.policy import Agent
from simfl.agent.twin import COHORT_REACH, Twin
from simfl.errors import InputError
from simfl.physics import Floats
from simfl.randomness import generator

OWN, TIME, LATER = range(3)
WARM_UP = 0.1
"""The share of the steps taken at random, from which the features' scales are set."""


def train(twin: Twin, progress: Callable[[str, int, int], None]) -> Agent:
    settings = twin.scenario.ddpg
    steps = settings.steps or (6000 if twin.has_batteries else 1500)
    rng = generator(twin.scenario.seed, "ddpg")
    history: list[tuple[float, float]] = []

    warm_up = []
    for episode in _episodes(twin, rng, lambda seen: rng.uniform(seen[:, LOWEST], seen[:, HIGHEST])):
        warm_up.append(episode)
        history += [(cost, math.nan) for cost in episode.dispatch_costs]
        if len(history) >= WARM_UP * steps:
            break
    learner = _Learner(twin, warm_up, rng)

    def explore(features: Floats) -> Floats:
        deviation = settings.noise * max(1 - len(history) / steps, 0.2)
        return learner.agent.log_frequencies(features, rng.normal(0, deviation, len(features)))

    for episode in _episodes(twin, rng, explore):
        learner.remember(episode)
        for cost in episode.dispatch_costs:
            pace = max(1 - len(history) / steps, 0.01)
            losses = [learner.update(pace) for _ in range(settings.updates_per_step)]
            history.append((cost, sum(losses) / len(losses)))
        progress("training DDPG", len(history), steps)
        if len(history) >= steps:
            break
    if not np.isfinite(learner.agent.actor.weights).all():
        raise InputError("DDPG diverged; lower ddpg.actor_learning_rate and ddpg.critic_learning_rate")
    learner.agent.history = np.array(history)
    return learner.agent


def _episodes(twin: Twin, rng: np.random.Generator, act: Callable[[Floats], Floats]) -> Iterator[Episode]:
    """Their seeds are far from any that a user would pick, so that no run meets a fleet that was trained on."""
    cohort, empty = twin.scenario.server.cohort, 0
    while empty < 1000:
        other_size = twin.any_size and rng.random() < 0.3
        size = round((COHORT_REACH * cohort) ** rng.random()) if other_size else cohort
        episode = play(twin, twin.episode(int(rng.integers(2**62, 2**63)), size), act)
        empty = 0 if episode else empty + 1
        if episode:
            yield episode
    raise InputError("cpu.policy = ddpg has nothing to learn from, as no device can ever take a job")


class _Learner:
    def __init__(self, twin: Twin, warm_up: list[Episode], rng: np.random.Generator) -> None:
        self._settings, self._rng = twin.scenario.ddpg, rng
        discount = self._settings.discount
        self._discount = float(twin.has_batteries) if discount is None else discount
        self._slowest_counts = twin.scenario.cpu.objective == "cohort"
        in_cohorts = twin.scenario.server.aggregation == "sync"
        time_share = 1 / twin.scenario.server.cohort if self._slowest_counts and in_cohorts else 1
        self._later_weights = np.array([1, time_share, 1], np.float32)

        features = np.concatenate([episode.features for episode in warm_up])
        spread = features.std(axis=0)
        lowest, highest = features[:, LOWEST].min(), features[:, HIGHEST].max()
        self.agent = Agent(
            actor=Network.initialised([len(FEATURES), *self._settings.hidden, 1], rng),
            feature_centres=features.mean(axis=0),
            feature_gains=(spread > 1e-6) / np.maximum(spread, 0.1),
            log_range=np.array([(lowest + highest) / 2, max((highest - lowest) / 2, 1e-6)]),
            trained_on=twin.description(),
        )
        self._critic = Network.initialised([len(FEATURES) + 1, *self._settings.hidden, 3], rng)
        self._target_actor, self._target_critic = self.agent.actor.copy(), self._critic.copy()
        self._actor_adam, self._critic_adam = Adam(self.agent.actor), Adam(self._critic)

        costs = np.concatenate([episode.costs for episode in warm_up])
        self._unit = costs[:, :LATER].mean() or 1.0
        self._scales = np.maximum(costs.mean(axis=0) / self._unit, 1e-6).astype(np.float32)
        jobs_per_device = len(costs) / sum((episode.next_rows < 0).sum() for episode in warm_up)
        self._scales[LATER] = self._discount * (self._scales @ self._later_weights) * jobs_per_device / 2
        self._replay = Replay()
        for episode in warm_up:
            self.remember(episode)

    def remember(self, episode: Episode) -> None:
        agent = self.agent
        self._replay.add(
            episode,
            state_action=np.column_stack(
                [agent.states(episode.features), agent.actions(episode.log_frequencies)]
            ),
            bounds=agent.actions(episode.features[:, [LOWEST, HIGHEST]]),
            costs=(episode.costs / self._unit).astype(np.float32),
        )

    def update(self, pace: float) -> float:
        """One gradient step for critic and actor. Returns the critic's loss."""
        settings, stored = self._settings, self._replay.columns
        rows, starts, sizes = self._replay.sample(settings.batch_size, self._rng)
        state_action, targets = stored["state_action"][rows], stored["costs"][rows]

        # Critic: the later cost of a job is what the targets expect of the device's next one.
        if self._discount:
            next_rows = stored["next_row"][rows]
            following = stored["state_action"][next_rows]
            _act(self._target_actor, following, stored["bounds"][next_rows])
            later = self._costs(self._target_critic, following) @ self._later_weights
            targets[:, LATER] += later * (next_rows >= 0)
        targets[:, LATER] *= self._discount
        predicted = self._costs(self._critic, state_action)
        errors = (predicted - targets) / (predicted + 0.1 * self._scales + 1e-12)
        self._critic.backward(errors / len(rows), learn=True)
        self._critic_adam.step(pace * settings.critic_learning_rate)

        # Actor: down the gradient of the cohorts' cost, except where that leads out of a device's range.
        bounds = stored["bounds"][rows]
        wanted = _act(self.agent.actor, state_action, bounds)
        costs = self._costs(self._critic, state_action)
        if self._slowest_counts:
            # Each job keeps the luck that it had, so that uncertain cycles weigh on the slowest time.
            costs[:, TIME] *= (targets[:, TIME] + 1e-12) / (predicted[:, TIME] + 1e-12)
            costs[:, TIME] *= costs[:, TIME] == np.maximum.reduceat(costs[:, TIME], starts).repeat(sizes)
        slope = self._critic.backward(costs / len(rows), learn=False)[:, -1]
        slope *= np.where(slope > 0, wanted > bounds[:, 0], wanted < bounds[:, 1])
        self.agent.actor.backward(slope[:, None], learn=True)
        self._actor_adam.step(pace * settings.actor_learning_rate)

        self._target_actor.follow(self.agent.actor, settings.soft_update)
        self._target_critic.follow(self._critic, settings.soft_update)
        return float(np.vdot(errors, errors)) / len(rows)

    def _costs(self, critic: Network, state_action: Array) -> Array:
        return self._scales * np.exp(np.minimum(critic(state_action), 20))


def _act(actor: Network, state_action: Array, bounds: Array) -> Array:
    """Put the actor's clipped action in the last column, and return it unclipped."""
    wanted = actor(state_action[:, :-1])[:, 0]
    state_action[:, -1] = np.minimum(np.maximum(wanted, bounds[:, 0]), bounds[:, 1])
    return wanted
