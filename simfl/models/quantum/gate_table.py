"""A circuit as arrays, which the kernels run and the cache keeps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class GateTable(NamedTuple):
    """Layers of gates, each a 2×2 matrix on one target qubit under any number of controls.

    A gate is a product of factors A + B·cos ω + C·sin ω. Each ω is an offset plus terms scale × parameter.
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
    term_scales: NDArray[np.float64]

    def first_layers(self, depth: int) -> "GateTable":
        """Give the table of the first `depth` layers."""
        gates = self.gate_bounds[depth]
        factors = self.factor_bounds[gates]
        return self._replace(
            gate_bounds=self.gate_bounds[: depth + 1], wiring=self.wiring[:gates], offsets=self.offsets[:factors]
        )
