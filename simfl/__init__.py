"""A discrete-event simulator of federated learning over a wireless edge network."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names are imported on first use, so that `simfl --help` pays for none of them.
_HOMES = {
    "run": "runner",
    "resume": "runner",
    "sweep": "studies.sweeping",
    "load": "trace.loading",
    "Trace": "trace.tables",
    "read_scenario": "scenario",
    "Scenario": "scenario",
    "train_policy": "runner.policy_training",
    "load_policy": "agent.policy",
    "Cohort": "planning.views",
    "Candidates": "planning.views",
    "Senders": "planning.views",
    "Plan": "planning.plan",
    "Wait": "planning.plan",
    "Results": "planning.results",
    "LinkView": "radio.users_channel",
    "Compressed": "learning.compression",
    "Context": "learning.contexts",
    "TrainingContext": "learning.contexts",
    "ReceivingContext": "learning.contexts",
    "CombiningContext": "learning.contexts",
    "LocalModel": "learning.local_model",
    "Updates": "learning.combiners",
    "stateless": "learning.seams",
    "InputError": "errors",
    "Notice": "errors",
}
_MODULES = ("analysis", "plots", "report", "export", "theory")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"simfl.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"simfl.{name}")
    raise AttributeError(f"module 'simfl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
