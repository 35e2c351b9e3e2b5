"""What the engine asks of the learning side, and the stand-in that learns nothing."""

import math
from typing import NamedTuple

import numpy as np

from simfl.models.interface import Score
from simfl.scenario import Scenario
from simfl.scenario.draws import per_device
from simfl.workload import BITS_PER_VALUE, Workload


class Trained(NamedTuple):
    """The result of a local job, as far as the engine needs it."""

    layer_bits: tuple[float, ...]
    """All zero if nothing is to be sent."""

    loss: float = math.nan
    accuracy: float = math.nan
    diverged: bool = False


class Arrival(NamedTuple):
    """How a job ended, as far as merging needs it."""

    layers: int
    """Decoded; 0 for a job that was lost."""

    weight: float
    """Of one draw."""

    draws: int
    staleness: int
    probabilities: list[float]


class Learner:
    """The interface, and as it stands a timing-only run. `update` numbers a job."""

    restorable = False
    """Whether to resume from `state`. If not, a resumed run does the work again."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._trained = Trained(workload.layer_bits)

    def download(self, update: int) -> None:
        """The job takes the current model."""

    def train(self, update: int, device: int, job: int, round_: int) -> Trained:
        """Train and compress. `job` counts this device's earlier jobs."""
        return self._trained

    def receive(self, update: int, arrival: Arrival) -> None:
        """The job has ended, well or not."""

    def merge(self) -> None:
        """Apply what has been received."""

    def end_round(self) -> None:
        """Close the round."""

    def evaluate(self, round_: int) -> list[Score]:
        return []

    def state(self) -> dict[str, np.ndarray]:
        """Every array that a resumed run needs. `model` is the global model."""
        return {}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Carry on from `state`."""


def stand_in_workload(scenario: Scenario) -> Workload:
    """The sizes that a scenario with no model states."""
    model = scenario.model
    each, extra = divmod(model.parameters, model.layers)
    return Workload(
        layer_bits=tuple(float(BITS_PER_VALUE * (each + (layer < extra))) for layer in range(model.layers)),
        model_bits=BITS_PER_VALUE * model.parameters,
        operations_per_sample=model.operations_per_sample,
        circuits_per_sample=0,
        samples=per_device(scenario, "data.samples_per_device"),
    )
