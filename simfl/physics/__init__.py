"""Pure functions for compute cost, fading, rates and SIC. No state and no clock."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
