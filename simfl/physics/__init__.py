"""Pure functions for the cost of computing, path loss, fading, rates and decoding. None keeps state or time."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
