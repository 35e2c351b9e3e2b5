import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import simfl
from tests.runs import run

PLAIN = {"model.kind": "none", "rounds": 8}
STRESSED = PLAIN | {"devices.battery_j": 1, "cpu.drop_cost": 2, "server.deadline_s": 1.2}


def make(overrides):
    return gymnasium.make("simfl.gym:simfl/Frequency-v0", overrides=overrides)


@pytest.mark.parametrize("overrides", [{}, STRESSED, PLAIN | {"server.aggregation": "async"}])
def test_it_passes_check_env(overrides):
    check_env(make(overrides).unwrapped)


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
        _, reward, over, _, _ = env.step(action)
        total += reward
    if "server.aggregation" in overrides:
        fixed |= {"radio.coding": "single"}
    trace = run(fixed, {"cpu.policy": env.unwrapped.as_policy(lambda observation: action)})
    assert -total == pytest.approx(simfl.analysis.cost(trace).cost.item())


def test_stable_baselines_trains_on_it():
    baselines = pytest.importorskip("stable_baselines3")
    model = baselines.DDPG("MlpPolicy", make(PLAIN), learning_starts=10, policy_kwargs={"net_arch": [8]}, seed=0)
    before = [weights.clone() for weights in model.actor.parameters()]
    model.learn(30)
    assert all((old != new).any() for old, new in zip(before, model.actor.parameters(), strict=True))
