"""Per-device values as arrays."""

import numpy as np
from numpy.typing import NDArray

from simfl.randomness import generator
from simfl.scenario.keys import PerDevice
from simfl.scenario.schema import Scenario, markers


def per_device(scenario: Scenario, name: str, unset: float = np.nan) -> NDArray[np.float64]:
    """A read-only value of the key `name` for each device. Adding devices leaves the others' draws alone."""
    spread, count = scenario.get(name), scenario.devices.count
    if not isinstance(spread, dict):
        return np.broadcast_to(np.asarray(unset if spread is None else spread, dtype=float), count)
    [(distribution, numbers)] = spread.items()
    rng = generator(scenario.seed, name)
    match distribution:
        case "uniform":
            values = rng.uniform(numbers[0], numbers[1], count)
        case "loguniform":
            values = np.exp(rng.uniform(np.log(numbers[0]), np.log(numbers[1]), count))
        case "normal":
            values = rng.normal(numbers[0], numbers[1], count)
        case "lognormal":
            values = rng.lognormal(np.log(numbers[0]), numbers[1], count)
        case _:
            values = rng.choice(np.array(numbers, float), count)
    [bounds] = markers(name, PerDevice)
    values = np.clip(np.rint(values) if bounds.whole else values, bounds.low, bounds.high)
    values.flags.writeable = False
    return values
