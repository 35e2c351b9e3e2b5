"""Trained agents, kept under a digest of all that their training depends on."""

from collections.abc import Callable
from contextlib import suppress

from simfl.agent.ddpg import train
from simfl.agent.policy import Agent, load_policy
from simfl.agent.training_ground import TrainingGround
from simfl.errors import InputError
from simfl.io.locks import taking_turns
from simfl.io.storage import cache_folder
from simfl.scenario.files import code_digest, digest


def cached_agent(twin: TrainingGround, progress: Callable[[str, int, int], None]) -> Agent:
    """Load the agent, or train it if its entry is missing or damaged. A second process waits for the first."""
    file = cache_folder("policies") / f"{digest([twin.description(), code_digest()])[:32]}.npz"
    with taking_turns(file.with_suffix(".lock"), 300):
        with suppress(InputError):
            return load_policy(file)
        agent = train(twin, progress)
        with suppress(InputError):
            agent.save(file, force=True)
        return agent
