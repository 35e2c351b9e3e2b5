import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import simfl
from tests.runs import LOGISTIC, run

PLAIN = {"model.kind": "none", "rounds": 8}
STRESSED = PLAIN | {"devices.battery_j": 1, "cpu.drop_cost": 2, "server.deadline_s": 1.2}


def make(overrides):
    return gymnasium.make("simfl.gym:simfl/Frequency-v0", overrides=overrides, render_mode=None)


@pytest.mark.parametrize("overrides", [{}, STRESSED, PLAIN | {"server.aggregation": "async"}])
def test_it_passes_check_env(overrides):
    check_env(make(overrides).unwrapped)


@pytest.mark.parametrize("access", ["nr", "noma", "air"])
def test_an_agent_that_plans_on_a_shared_band_sees_the_run_that_it_then_makes(access):
    keys = {"model.kind": "none", "rounds": 3, "radio.access": access}
    env = gymnasium.make(
        "simfl.gym:simfl/Plan-v0", scenario="fedavg", overrides=keys, reward=lambda step: step.energy_j
    )
    action, energy_j, over = np.full(env.action_space.shape, 0.5, np.float32), 0, False
    env.reset(seed=0)
    seed = env.unwrapped._episode.scenario.seed
    while not over:
        _, reward, _, over, _ = env.step(action)
        energy_j += reward
    trace = simfl.run("fedavg", keys | {"seed": seed, "server.planner": env.unwrapped.as_planner(lambda _: action)})
    assert trace.updates.layers_decoded.any() and energy_j == pytest.approx(trace.runs.energy_j.item())


@pytest.mark.parametrize("overrides", [PLAIN, STRESSED, PLAIN | {"server.aggregation": "buffered"}])
def test_rewards_add_up_to_the_cost_in_the_trace_of_the_same_run(overrides):
    fixed = overrides | {
        "devices.cycles_per_sample": np.linspace(3e5, 15e5, 10),
        "radio.fading": "none",
        "radio.snr_db": 20,
    }
    env, action, total, over = make(fixed), np.full(10, 0.5, np.float32), 0, False
    env.reset(seed=0)
    while not over:
        _, reward, terminated, truncated, _ = env.step(action)
        total, over = total + reward, terminated or truncated
    assert truncated != terminated and (truncated or "devices.battery_j" in overrides)
    if "server.aggregation" in overrides:
        fixed |= {"radio.coding": "single"}
    trace = run(fixed, {"cpu.policy": env.unwrapped.as_policy(lambda observation: action)})
    assert -total == pytest.approx(simfl.analysis.cost(trace).cost.item())


def make_planning(overrides, actions, **options):
    return gymnasium.make("simfl.gym:simfl/Plan-v0", overrides=overrides, actions=actions, **options)


EVERY_FIELD = ["devices", "frequency_hz", "power_w", "share", "steps", "bits", "weights"]


@pytest.mark.parametrize("rule", ["sync", "async"])
@pytest.mark.parametrize("actions", [["power_w"], EVERY_FIELD])
def test_any_fields_of_a_plan_can_be_the_action(actions, rule):
    overrides = PLAIN | {"cpu.policy": "max", "server.cohort": 3, "server.aggregation": rule}
    check_env(make_planning(overrides, actions, reward=lambda step: -step.cost).unwrapped)


def test_an_episode_is_the_run_that_its_agent_plans():
    steps, action = [], np.random.default_rng(0).uniform(-1, 1, 70).astype(np.float32)
    overrides = LOGISTIC | {"server.cohort": 3}
    env = make_planning(overrides, EVERY_FIELD, reward=lambda step: steps.append(step) or step.accuracy_gain)
    env.reset(seed=1)
    while not env.step(action)[3]:
        pass
    seed = int(gymnasium.utils.seeding.np_random(1)[0].integers(2**62, 2**63))
    trace = run(overrides, {"seed": seed, "server.planner": env.unwrapped.as_planner(lambda observation: action)})
    assert set(trace.updates.device) == set(np.argsort(-action[::7])[:3])
    accuracy, totals = trace.evaluations.accuracy, trace.runs.iloc[0]
    assert np.sum([step[:3] for step in steps], axis=0) == pytest.approx(
        [totals.time_s, totals.energy_j, accuracy.iloc[-1] - accuracy.iloc[0]]
    )


def test_an_action_that_trades_accuracy_needs_a_reward():
    with pytest.raises(simfl.InputError, match="give a reward"):
        make_planning(PLAIN, ["steps"])


def test_stable_baselines_trains_on_it():
    baselines = pytest.importorskip("stable_baselines3")
    model = baselines.DDPG("MlpPolicy", make(PLAIN), learning_starts=10, policy_kwargs={"net_arch": [8]}, seed=0)
    before = [weights.clone() for weights in model.actor.parameters()]
    model.learn(30)
    assert all((old != new).any() for old, new in zip(before, model.actor.parameters(), strict=True))
