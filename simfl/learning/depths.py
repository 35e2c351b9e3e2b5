"""How many of the model's layers each device trains and sends."""

import numpy as np
from numpy.typing import NDArray

from simfl.errors import InputError
from simfl.scenario.draws import Draws
from simfl.scenario.sections.devices import Devices


def device_depths(devices: Devices, draws: Draws, layers: int) -> NDArray[np.int64]:
    """Draw each device's depth. It is the whole model unless `devices.depth` is set."""
    if devices.depth is None:
        return np.broadcast_to(layers, draws.devices)
    depths = draws.of(devices, "depth").astype(np.int64)
    if depths.max() > layers:
        raise InputError(f"devices.depth reaches {depths.max()}, but the model has {layers} layer{'s' * (layers > 1)}")
    return depths
