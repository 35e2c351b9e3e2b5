"""All that timing and energy need to know of the learning."""

from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

BITS_PER_VALUE = 32


@dataclass(frozen=True)
class Workload:
    """The size of a job and of its upload. Arrays have one entry per device."""

    layer_sizes: tuple[int, ...]
    """The values in each layer of the model."""

    layer_bits: tuple[float, ...]
    """The expected size of each layer of an upload."""

    download_bits: float
    operations_by_depth: tuple[float, ...]
    """The arithmetic to train on one sample once, for a device that trains 1, 2 and more layers."""

    samples: NDArray[np.float64]
    depths: NDArray[np.int64]
    """The layers that each device trains and sends."""

    heterogeneity: NDArray[np.float64]
    """The total-variation distance from each device's label mix to the fleet's; NaN without data."""

    qpu_s_per_sample: NDArray[np.float64] | float = 0.0
    class_counts: dict[str, NDArray[np.int64]] = field(default_factory=dict)

    exact_bits: tuple[float, ...] = ()
    """The part of each layer's bits that is never quantised, such as running statistics."""

    def upload_bits(self, device: int, bits_per_value: int | None = None) -> tuple[float, ...]:
        """Give the expected size of each layer that a device sends. A quantised layer also needs its scale."""
        depth = self.depths.item(device)
        if bits_per_value is None or bits_per_value == BITS_PER_VALUE:
            return self.layer_bits[:depth]
        sizes = zip_longest(self.layer_sizes[:depth], self.exact_bits[:depth], fillvalue=0)
        return tuple(float(size * bits_per_value + BITS_PER_VALUE + exact) for size, exact in sizes)
