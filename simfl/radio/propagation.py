"""The mean gain from a device to each base station: path loss, line of sight and shadowing."""

from typing import NamedTuple

import numpy as np

from simfl.physics import Floats
from simfl.physics.urban import ENVIRONMENTS, SIGHT_DECORRELATION_M, RandomMaps
from simfl.randomness import generator
from simfl.scenario.draws import Draws
from simfl.scenario.sections.radio import Radio


class Paths(NamedTuple):
    """The paths from some devices to every base station, shape (devices, cells)."""

    gain: Floats
    shadowing_db: Floats
    line_of_sight: Floats
    """1 or 0, and NaN for a model that does not tell them apart."""


def independent_shadowing_db(radio: Radio, draws: Draws, cells: int) -> Floats:
    """Draw one shadowing for each device and cell, which it keeps wherever it goes."""
    if not radio.shadowing_db:
        return np.broadcast_to(0.0, (draws.devices, cells))
    return generator(draws.seed, "shadowing").normal(0, radio.shadowing_db, (draws.devices, cells))


class PowerLaw:
    """A loss at 1 m, and a gain that falls as a power of the distance."""

    def __init__(self, radio: Radio, draws: Draws, cells: int) -> None:
        self._at_1_m, self._exponent = 10 ** (-radio.path_loss_db / 10), radio.path_loss_exponent
        self._shadowing_db = independent_shadowing_db(radio, draws, cells) if radio.shadowing_db else None

    def paths(self, devices: np.ndarray, places: np.ndarray, distances_m: Floats) -> Paths:
        """Give the paths of some devices, which are at these places and distances from each base station."""
        gain, shadowing_db = self._at_1_m * distances_m**-self._exponent, np.broadcast_to(0.0, distances_m.shape)
        if self._shadowing_db is not None:
            shadowing_db = self._shadowing_db[devices]
            gain *= 10 ** (shadowing_db / 10)
        return Paths(gain, shadowing_db, np.broadcast_to(np.nan, gain.shape))


class City:
    """TR 38.901's UMa or UMi. Each base station has its own maps of the line of sight and of the shadowing."""

    def __init__(self, radio: Radio, draws: Draws, cells: int) -> None:
        from scipy.special import ndtr  # Only these models pay for importing SciPy.

        self._normal_cdf, self._city = ndtr, ENVIRONMENTS[radio.path_loss]
        self._carrier_hz, self._sight = radio.carrier_hz, radio.line_of_sight
        self._deviations_db = self._city.shadowing_db if radio.shadowing_db is None else (radio.shadowing_db,) * 2
        self._sight_maps, *self._shadow_maps = (
            RandomMaps(generator(draws.seed, "city", number), cells, decorrelation_m)
            for number, decorrelation_m in enumerate((SIGHT_DECORRELATION_M, *self._city.decorrelation_m))
        )

    def paths(self, devices: np.ndarray, places: np.ndarray, distances_m: Floats) -> Paths:
        if self._sight == "random":
            in_sight = self._normal_cdf(self._sight_maps.at(places)) <= self._city.chance_of_sight(distances_m)
        else:
            in_sight = np.full(distances_m.shape, self._sight == "always")
        clear_db, blocked_db = (
            deviation_db * maps.at(places)
            for deviation_db, maps in zip(self._deviations_db, self._shadow_maps, strict=True)
        )
        shadowing_db = np.where(in_sight, clear_db, blocked_db)
        loss_db = self._city.loss_db(distances_m, self._carrier_hz, in_sight)
        return Paths(10 ** ((shadowing_db - loss_db) / 10), shadowing_db, in_sight.astype(float))


PATH_LOSSES: dict[str, type[PowerLaw | City]] = {"power-law": PowerLaw, "uma": City, "umi": City}
