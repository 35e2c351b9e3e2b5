"""What a quantum model asks of whatever runs its circuit."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from simfl.data.dataset import Dataset
from simfl.errors import InputError
from simfl.models.interface import Batches, Client, Fit, Slope
from simfl.models.quantum.cost import LayerCost
from simfl.models.quantum.inputs import encoder_inputs
from simfl.models.quantum.objective import Objective
from simfl.models.quantum.readout import Readout
from simfl.scenario.sections.model import Model


class NotCompilable(InputError):
    """Why the compiled backend cannot take a layer, which a PennyLane device may still run."""


class Task(NamedTuple):
    """All that a backend needs besides the circuit."""

    settings: Model
    dataset: Dataset
    readout: Readout
    objectives: list[Objective]
    batch_size: int

    @property
    def objective(self) -> Objective:
        return self.objectives[-1]

    def inputs(self, features: NDArray[np.float32]) -> NDArray[np.float64]:
        return encoder_inputs(features, self.settings)

    def with_settings(self, **changes: object) -> "Task":
        return self._replace(settings=self.settings.model_copy(update=changes))

    def examples(self) -> NDArray[np.float64]:
        """A few inputs to try a circuit on."""
        features = self.dataset.train.features
        return self.inputs(features[np.linspace(0, len(features) - 1, 3).astype(int)])


class Measured(NamedTuple):
    """Some samples at the last depths, which include all usable ones."""

    readings: NDArray[np.float64]
    """Shape (depths, classes, samples)."""

    fidelities: NDArray[np.float64]
    """To the full depth, shape (depths, samples)."""

    states: NDArray[np.complex128]
    """Exact and free of noise, for the first samples only: shape (samples, depths, amplitudes)."""


class Backend(Protocol):
    """Runs one circuit on one task."""

    costs: list[LayerCost]

    samples_at_once: int
    """The most rows that `measure` takes."""

    def train(self, parameters: NDArray[np.float64], batches: Batches, learning_rate: float, client: Client) -> Fit:
        """As `Model.train`."""

    def gradient(self, parameters: NDArray[np.float64], rows: NDArray[np.int64], client: Client) -> Slope:
        """As `Model.gradient`."""

    def readings(self, parameters: NDArray[np.float64], features: NDArray[np.float32]) -> NDArray[np.float64]:
        """The exact readings of any samples."""

    def measure(
        self, parameters: NDArray[np.float64], rows: NDArray[np.int64], kept: int, rng: np.random.Generator
    ) -> Measured:
        """Run these held-out rows, and keep the states of the first `kept`."""
