"""A circuit between its classical parts: the way from features to logits, and back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.models.quantum.arrays import Indices, Reals
from simfl.models.quantum.backend import Backend, Observed, Request, Task
from simfl.models.quantum.dense_layers import DenseLayers, build_head
from simfl.models.quantum.encoded import Encoded, EncodedSamples
from simfl.models.quantum.inputs import choose_encoder
from simfl.models.quantum.kernels.lanes import LANES
from simfl.models.quantum.objective import Objective


class SampleSet(NamedTuple):
    """The features of some samples, and any store of their encodings."""

    features: NDArray[Any]
    store: EncodedSamples | None = None


class Network:
    """A circuit, with any dense layers before it, and the *head* that turns its readings into logits.

    The parameters are those of the dense layers, of the head, and of each of the circuit's layers in turn.
    """

    def __init__(self, task: Task, backend: Backend, features: int, classes: int) -> None:
        self.backend, self._task, self.encoder = backend, task, choose_encoder(task.settings)
        self.before = DenseLayers("model.before", [features, *(task.settings.before or ())], gives_logits=False)
        self.head = build_head(task.settings, len(task.readout.values), classes)
        self.classical = self.before.size + self.head.size
        """The number of classical parameters."""

    def split(self, parameters: Reals) -> tuple[Reals, Reals, Reals]:
        """Give the parameters before the circuit, those of the head, and the circuit's weights."""
        middle = self.before.size
        return parameters[:middle], parameters[middle : self.classical], parameters[self.classical :]

    def sample_set(self, features: NDArray[Any]) -> SampleSet:
        """Pair features with a store of their encodings, unless trained layers in front would outdate those."""
        if self.before.size:
            return SampleSet(features)
        backend, inputs, least = self.backend, self.encoder.inputs, max(LANES, self._task.batch_size)
        store = EncodedSamples(
            features, lambda some: backend.encode(inputs(some.astype(float))), self._task.settings.qubits, least
        )
        return SampleSet(features, store)

    def at_once(self, source: SampleSet) -> int:
        """Give the most rows to run in one call."""
        return min(self.backend.samples_at_once, source.store.capacity if source.store else len(source.features))

    def encode(self, parameters: Reals, source: SampleSet, rows: Indices) -> Encoded:
        """Prepare these rows for the backend."""
        return source.store.take(rows) if source.store else self._through_before(parameters, source, rows)[0]

    def _through_before(self, parameters: Reals, source: SampleSet, rows: Indices) -> tuple[Encoded, Any]:
        """Encode the dense layers' outputs. Also give the way from slopes by the inputs to those layers' gradient."""
        outputs, back = self.before.apply(parameters[: self.before.size], source.features[rows].astype(float).T)
        samples = self.backend.encode(self.encoder.inputs(outputs.T))
        return samples, lambda slopes: back(self.encoder.pull_back(outputs.T, slopes).T)[0]

    def forward(self, parameters: Reals, samples: Encoded, request: Request) -> tuple[Reals, Observed]:
        """Give the logits (depth, class, sample), and what the circuit gave."""
        _, head, weights = self.split(parameters)
        observed = self.backend.observe(weights, samples, request)
        return self.head.apply(head, observed.readings)[0], observed

    def backward(
        self,
        parameters: Reals,
        source: SampleSet,
        rows: Indices,
        labels: Indices,
        request: Request,
        objective: Objective,
    ) -> tuple[float, float, Reals]:
        """Give the loss, the right answers and the gradient, each summed over the rows."""
        _, head, weights = self.split(parameters)
        if source.store:
            samples, before_back = source.store.take(rows), None
        else:
            samples, before_back = self._through_before(parameters, source, rows)
        observed, circuit_back = self.backend.differentiate(weights, samples, request)
        logits, head_back = self.head.apply(head, observed.readings)
        loss, right, slopes = objective.loss_and_slopes(logits, observed.fidelities, labels, with_slopes=True)
        by_head, slopes = head_back(slopes)
        gradient, by_input = circuit_back(slopes, objective.fidelity_slopes)
        if self.classical:
            gradient = np.concatenate([before_back(by_input) if before_back else (), by_head, gradient])
        return loss, right, gradient
