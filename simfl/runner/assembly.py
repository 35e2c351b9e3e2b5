"""The parts that every run is made of."""

import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from simfl import __version__
from simfl.agent.cache import cached_agent
from simfl.agent.policy import Agent, load_policy
from simfl.agent.twin import Twin
from simfl.control.frequency import FrequencyPolicy
from simfl.control.policies import fixed_frequency_policy
from simfl.engine import Simulation
from simfl.errors import Notice
from simfl.learning.interface import Learner, stand_in_workload
from simfl.plugins import one_run, plugin_name
from simfl.scenario import Scenario
from simfl.scenario.files import code_digest, input_paths, path_digest
from simfl.threads import holding_torch
from simfl.trace.manifest import RunManifest
from simfl.workload import Workload

Progress = Callable[[str, int, int], None]
"""Hears a stage's name, its steps done and its steps in all."""

POLICY_FILE = "policy.npz"


def silent(stage: str, done: int, total: int) -> None:
    """No progress is shown."""


def make_learner(scenario: Scenario) -> Learner:
    if scenario.model.kind == "none":
        return Learner(stand_in_workload(scenario))
    from simfl.learning.federation import Federation

    return Federation(scenario)


def make_learner_noting(scenario: Scenario, manifest: RunManifest) -> Learner:
    """Also keep what loading the data and the model had to say, such as that features were reduced."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        learner = make_learner(scenario)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=2)
        if warning.category is Notice and str(warning.message) not in manifest.notices:
            manifest.notices.append(str(warning.message))
    return learner


def frequency_policy(
    scenario: Scenario, workload: Workload, progress: Progress, folder: Path | None = None
) -> FrequencyPolicy:
    """The scenario's CPU policy. A run's folder keeps the agent that was trained for it."""
    choice, kept = scenario.cpu.policy, folder and folder / POLICY_FILE
    if kept and kept.exists():
        return load_policy(kept)
    if choice == "ddpg":
        agent = cached_agent(Twin(scenario, workload), progress)
    elif isinstance(choice, Agent) or str(choice).endswith(".npz"):
        agent = choice if isinstance(choice, Agent) else load_policy(choice)
        agent.check_fits(Twin(scenario, workload), plugin_name(choice))
    else:
        return fixed_frequency_policy(scenario)
    if kept:
        agent.save(kept)
    return agent


def final_model(simulation: Simulation, learner: Learner) -> np.ndarray | None:
    return None if simulation.reason.startswith("diverged") else learner.state().get("model")


def new_manifest(name: str, scenario: Scenario, notices: list[str]) -> RunManifest:
    inputs = {str(path): path_digest(path) for _, path in input_paths(scenario)}
    return RunManifest(name=name, notices=notices, versions=_versions(), inputs=inputs, scenario=scenario.stored())


@cache
def _versions() -> dict[str, str]:
    packages = ("numpy", "scipy", "simpy", "numba", "pennylane", "pandas", "pyarrow")
    own = {"simfl": __version__, "simfl_code": code_digest()[:16], "python": platform.python_version()}
    return own | {package: metadata.version(package) for package in packages}


@contextmanager
def reproducible_arithmetic() -> Iterator[None]:
    """One BLAS thread, as the order of sums depends on their number. Overflow is reported as divergence."""
    with one_run(), _thread_pools().limit(limits=1), holding_torch(), np.errstate(over="ignore", invalid="ignore"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController()
