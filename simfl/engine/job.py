"""One local job, from its dispatch to its row in the trace."""

from dataclasses import dataclass
from math import log10, nan
from operator import attrgetter

import simpy

from simfl.radio.downlink import INSTANT, Download
from simfl.radio.medium import SILENT, Transmission, Upload
from simfl.trace.columns import OUTCOMES

_OUTCOME_CODES = {name: code for code, name in enumerate(OUTCOMES)}


@dataclass(slots=True, eq=False)
class Job(Upload):
    """A device's work on one update. Fields that are named like columns of `updates` mean the same here."""

    round: int = 0
    draws: int = 0
    """How often its device was picked for the cohort."""

    weight: float = nan
    version: int = 0
    """The number of merges that the model had been through when the device downloaded it."""

    start_s: float = nan
    leaves_s: float = nan
    """When its device will go offline."""

    steps: int = 0
    undone: float = 0.0
    """The part of its planned work that it left out, so as to send by its deadline."""

    cycles: float = nan
    qpu_s: float = nan
    frequency_hz: float = nan
    known_fade: float = nan
    """The fade as the planner could see it, which is 1 where senders do not know theirs."""

    server: int = 0
    download: Download = INSTANT

    outcome: str = ""
    diverged: bool = False
    end_s: float = nan
    energy_j: float = 0.0
    compute_s: float = 0.0
    compute_energy_j: float = 0.0
    local_loss: float = nan
    local_accuracy: float = nan
    bits: float = 0.0
    transmission: Transmission = SILENT
    layers_decoded: int = 0
    staleness: int = 0
    can_stop: bool = False
    """Whether a deadline, its battery or its leaving could still stop it. None can once the server has its signal."""

    with_medium: bool = True
    """Whether the medium still expects or carries its upload."""

    turn: simpy.Event | None = None
    """The event that it waits for until the medium has settled its upload."""

    decoder: int = -1

    # The span under way.
    activity: int = -1
    since_s: float = 0.0
    length_s: float | None = None
    """The length of the span, or None for a wait whose end is not known."""

    allowed_s: float = 0.0
    """How long a wait may last before a limit stops the job."""

    drawing_w: float = 0.0
    """The power that the activity draws beside the idle power."""

    @property
    def latency_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def mean_snr_db(self) -> float:
        return 10 * log10(self.transmission.mean_snr or 1e-300)

    @property
    def snr_db(self) -> float:
        return 10 * log10(self.transmission.mean_snr * self.fade or 1e-300)

    @property
    def outcome_code(self) -> int:
        return _OUTCOME_CODES[self.outcome]


_HELD_AS = {"power_w": "transmission.power_w", "threshold": "transmission.threshold", "outcome": "outcome_code"}


def column_reader(columns: list[str]) -> attrgetter:
    """Make the function that gives a job's values for these columns of `updates`."""
    return attrgetter(*(_HELD_AS.get(column, column) for column in columns))
