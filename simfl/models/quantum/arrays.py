"""The types of array that circuits work on."""

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Complexes = NDArray[np.complex128]
Indices = NDArray[np.int64]
