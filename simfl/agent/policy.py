"""A trained agent: a frequency policy that can be saved."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simfl.agent.features import FEATURES, HIGHEST, LOWEST, observe
from simfl.agent.networks import Array, Network
from simfl.agent.twin import COHORT_REACH, Twin
from simfl.control.views import Cohort
from simfl.errors import InputError
from simfl.io.archives import read_arrays, write_arrays
from simfl.io.outputs import writing
from simfl.physics import Floats


@dataclass(eq=False)
class Agent:
    """One actor for all devices. An action is a log frequency, scaled so that the fleet's range is −1 to 1."""

    actor: Network
    feature_centres: Floats
    feature_gains: Floats
    """Zero for a feature that never varied in training, and so cannot sway the actor."""

    log_range: Floats
    """Centre and half-width of the log frequencies."""

    trained_on: dict[str, Any]
    history: Floats = field(default_factory=lambda: np.empty((0, 2)))

    @classmethod
    def untrained(cls, actor: Network, features: Floats, trained_on: dict[str, Any]) -> "Agent":
        """With its scales set from a sample of `features`."""
        spread = features.std(axis=0)
        lowest, highest = features[:, LOWEST].min(), features[:, HIGHEST].max()
        log_range = np.array([(lowest + highest) / 2, max((highest - lowest) / 2, 1e-6)])
        return cls(actor, features.mean(axis=0), (spread > 1e-6) / np.maximum(spread, 0.1), log_range, trained_on)

    def __call__(self, cohort: Cohort) -> Floats:
        return np.exp(self.log_frequencies(observe(cohort)))

    @property
    def learning_curve(self) -> pd.DataFrame:
        """Each training dispatch's `cost`, exploration included, and the `critic_loss` at that `step`."""
        cost, loss = self.history.T
        return pd.DataFrame({"step": np.arange(1, len(cost) + 1), "cost": cost, "critic_loss": loss})

    def states(self, features: Floats) -> Array:
        return ((features - self.feature_centres) * self.feature_gains).clip(-8, 8).astype(np.float32)

    def actions(self, log_frequencies: Floats) -> Array:
        return ((log_frequencies - self.log_range[0]) / self.log_range[1]).astype(np.float32)

    def log_frequencies(self, features: Floats, noise: Floats | float = 0.0) -> Floats:
        centre, half_width = self.log_range
        lowest, highest = features[:, LOWEST], features[:, HIGHEST]
        wanted = np.clip(centre + half_width * self.actor(self.states(features))[:, 0], lowest, highest)
        return np.clip(wanted + half_width * noise, lowest, highest)

    def check_fits(self, twin: Twin, name: str) -> None:
        """Refuse a scenario whose best frequencies may differ from those that the agent learnt."""
        wanted, trained = twin.description(), self.trained_on
        free = ["seed", "ddpg."]
        if twin.any_size and wanted["server.cohort"] <= COHORT_REACH * trained["server.cohort"]:
            free.append("server.cohort")
        differing = [key for key in wanted if wanted[key] != trained.get(key, wanted[key])]
        if differing := [key for key in differing if not key.startswith(tuple(free))]:
            # What brings the radio in changes many keys at once, so it is named first.
            key = min(differing, key=lambda key: not key.startswith(("devices.", "cpu.", "server.deadline")))
            raise InputError(
                f"cpu.policy = {name} does not fit this scenario: it was trained with {key} = "
                f'{trained[key]!r:.80}, not {wanted[key]!r:.80}. Train another, or set cpu.policy = "ddpg"'
            )

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a .npz file, which a scenario can name as its `cpu.policy`."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {"widths": np.array(self.actor.widths), "weights": self.actor.weights}
        with writing(Path(path), force) as draft:
            write_arrays(draft, arrays | {"trained_on": np.array(json.dumps(self.trained_on))})


_ARRAYS = ("feature_centres", "feature_gains", "log_range", "history")


def load_policy(path: str | os.PathLike[str]) -> Agent:
    """Open a saved agent."""
    arrays = read_arrays(Path(path))
    try:
        actor = Network(arrays["widths"].tolist(), arrays["weights"])
        trained_on = json.loads(arrays["trained_on"].item())
        agent = Agent(actor, trained_on=trained_on, **{name: arrays[name] for name in _ARRAYS})
        if not np.isfinite(agent.log_frequencies(np.zeros((1, len(FEATURES))))).all():
            raise ValueError
    except (KeyError, ValueError, TypeError):
        raise InputError(f"{path} is damaged, or is not a simfl policy") from None
    return agent
