"""All that timing and energy need to know of the learning."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

BITS_PER_VALUE = 32


@dataclass(frozen=True)
class Workload:
    """The size of a job and of its upload. Arrays have one entry per device."""

    layer_bits: tuple[float, ...]
    """The expected upload, by layer."""

    model_bits: float
    """The download."""

    operations_per_sample: float
    circuits_per_sample: int
    samples: NDArray[np.float64]
    class_counts: dict[str, NDArray[np.int64]] = field(default_factory=dict)

    def heterogeneity(self) -> NDArray[np.float64]:
        """Total-variation distance from each device's label mix to the fleet's; NaN without data."""
        if not self.class_counts:
            return np.broadcast_to(np.nan, len(self.samples))
        counts = np.array(list(self.class_counts.values()))
        overall = counts.sum(axis=1, keepdims=True) / counts.sum()
        return np.abs(counts / self.samples - overall).sum(axis=0) / 2
