"""The fast path for exact gradients of circuits that are not plain: with noise, features in gates, or any basis."""

import numpy as np

from simfl.models.quantum.arrays import Indices, Reals
from simfl.models.quantum.encoded import Encoded
from simfl.models.quantum.kernels.descent import Block, Loss, descend
from simfl.models.quantum.kernels.lanes import aligned_zeros
from simfl.models.quantum.kernels.stages import Channels
from simfl.models.quantum.objective import Objective
from simfl.models.quantum.simulator import Simulator


class Descent:
    """A `Trainer` for one noise and depth. `values` are those of the `Readout`, with any misreading applied."""

    def __init__(
        self, simulator: Simulator, channels: Channels, values: Reals, objective: Objective, weights: int
    ) -> None:
        depths, with_fidelity = objective.depths, objective.needs_fidelity
        extent = simulator.extent(depths[0], depths[-1], with_fidelity, taped=True)
        self._circuit = simulator.table, channels, simulator.memory, extent
        self._values, self.gradient = np.ascontiguousarray(values), np.zeros(weights)
        self._block = Block(
            inputs=aligned_zeros(1, int(simulator.table.term_inputs.max(initial=-1)) + 1),
            input_slopes=aligned_zeros(1, 0),
            chances=aligned_zeros(1, len(depths), *values.shape[1:], 1),
            chance_slopes=aligned_zeros(len(depths), *values.shape[1:], 1),
            fidelities=aligned_zeros(1, int(with_fidelity), depths[-1] - 1, 1),
            angle_slopes=aligned_zeros(1, len(simulator.table.offsets)),
            gradient=self.gradient,
            no_places=np.zeros((0, 2), np.int64),
            no_finals=simulator.no_finals,
        )

    def train(
        self,
        weights: Reals,
        samples: Encoded,
        labels: Indices,
        bounds: Indices,
        objective: Objective,
        learning_rate: float,
    ) -> tuple[float, float]:
        loss = Loss(self._values, objective.scale, objective.built_in_weights, objective.fidelity_slopes)
        loss_parts = self._block, loss, objective.loss_space
        return descend(*self._circuit, *loss_parts, weights, *samples, labels, bounds, float(learning_rate))
