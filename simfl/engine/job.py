"""One local job, from dispatch to its row in the trace."""

import math
from dataclasses import dataclass
from math import nan

from simfl.cell.coding import Transmission
from simfl.trace.columns import OUTCOMES

_OUTCOME_CODES = {name: code for code, name in enumerate(OUTCOMES)}
_UNSENT = Transmission(nan, nan, nan, nan, 0, 0, [])


@dataclass(slots=True, eq=False)
class Job:
    """Fields that are also columns of `updates` mean the same here."""

    update: int
    round: int
    dispatch: int
    device: int
    draws: int
    weight: float
    """Of one draw, in a mean over devices."""

    index: int
    """This device's earlier jobs."""

    version: int
    """Of the model that it downloaded."""

    start_s: float
    cycles: float
    frequency_hz: float
    share: float
    fade_at_dispatch: float
    battery_j: float
    deadline_s: float
    leaves_s: float

    outcome: str = ""
    diverged: bool = False
    energy_j: float = 0.0
    compute_s: float = 0.0
    compute_energy_j: float = 0.0
    local_loss: float = nan
    local_accuracy: float = nan
    fade: float = nan
    bits: float = 0.0
    transmission: Transmission = _UNSENT
    uploaded: bool = False
    """Once the server has the signal, nothing that befalls the device can stop the job."""

    layers_decoded: int = 0
    probabilities: list[float] | None = None

    # The span under way.
    activity: int = -1
    since_s: float = 0.0
    drawing_w: float = 0.0
    layer: int = 0
    slot: int = -1
    """The decoder, or the turn on the band, that it holds."""

    def row(self, end_s: float, band_hz: float, knew_fade: bool, staleness: int, layers: int) -> tuple:
        """Its values in the order of the `updates` table."""
        sent = self.transmission
        mean_snr_db = 10 * math.log10(sent.mean_snr)
        return (
            self.update,
            self.round,
            self.dispatch,
            self.device,
            self.draws,
            self.start_s,
            end_s,
            end_s - self.start_s,
            self.cycles,
            self.frequency_hz,
            self.compute_s,
            self.compute_energy_j,
            self.share * band_hz,
            sent.power_w,
            mean_snr_db,
            mean_snr_db + 10 * math.log10(self.fade),
            self.fade,
            self.fade_at_dispatch if knew_fade else 1.0,
            sent.threshold,
            self.bits,
            self.layers_decoded,
            staleness,
            _OUTCOME_CODES[self.outcome],
            self.energy_j,
            self.battery_j,
            self.local_loss,
            self.local_accuracy,
            *(self.probabilities or [nan] * layers),
        )
