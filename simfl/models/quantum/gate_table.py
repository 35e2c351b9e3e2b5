"""A circuit as arrays, which the kernels run and the cache keeps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class GateTable(NamedTuple):
    """Stages of gates, each gate a 2×2 matrix on one target qubit under any number of controls.

    Stage 0 is the encoder, and is empty unless it is trained through. Stages 1 to L are the layers. Each further
    stage turns the qubits into one of the bases in which they are measured.

    A gate is a product of factors A + B·cos ω + C·sin ω. Each ω is an offset plus terms scale × weight × input.
    Item i of a level owns the items `bounds[i]:bounds[i + 1]` of the next. Wire 0 is the highest bit.
    """

    gate_bounds: NDArray[np.int64]
    wiring: NDArray[np.int64]
    """For each gate: the target's bit; that and the controls' bits; the controls' bits that must be 1."""

    factor_bounds: NDArray[np.int64]
    forms: NDArray[np.complex128]
    """For each factor: A, B and C, flattened."""

    offsets: NDArray[np.float64]
    term_bounds: NDArray[np.int64]
    term_sources: NDArray[np.int64]
    """The weight in each term, or −1 if it has none."""

    term_inputs: NDArray[np.int64]
    """The column of the sample's inputs in each term, or −1 if it has none."""

    term_scales: NDArray[np.float64]

    def first_layers(self, depth: int) -> "GateTable":
        """Give the first `depth` layers alone, as the fused kernels take them. The encoder's stage must be empty."""
        gates = self.gate_bounds[depth + 1]
        factors = self.factor_bounds[gates]
        return self._replace(
            gate_bounds=self.gate_bounds[1 : depth + 2], wiring=self.wiring[:gates], offsets=self.offsets[:factors]
        )

    def term_factors(self) -> NDArray[np.int64]:
        """Give the factor that each term belongs to."""
        return np.repeat(np.arange(len(self.offsets)), np.diff(self.term_bounds))
