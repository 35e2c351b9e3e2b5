"""The place that picks a scenario's medium."""

from simfl.radio.coding import choose_coding
from simfl.radio.links import Links
from simfl.radio.medium import Medium
from simfl.radio.orthogonal import Ofdma, Tdma
from simfl.scenario.sections.radio import Radio
from simfl.workload import Workload


def choose_medium(radio: Radio, links: Links, workload: Workload, cohort: int, time_weight: float) -> Medium:
    """Build the medium for `radio.access`. `time_weight` is σ in the cost of an upload."""
    coding = choose_coding(radio, links, workload, cohort, time_weight)
    return Tdma(links, coding) if radio.access == "tdma" else Ofdma(links, coding, cohort)
