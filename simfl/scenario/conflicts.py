"""The modes that cannot be combined. They are refused before the run, and the manual lists them from here."""

from typing import NamedTuple

from simfl.scenario.keys import When, when


class Conflict(NamedTuple):
    """Two conditions that must not both hold, and why."""

    first: When
    second: When
    reason: str


BY_PROBABILITY = When(
    "server.normalise is expected",
    lambda scenario: scenario.server.normalise == "expected" and scenario.server.aggregation == "sync",
)

CONFLICTS = (
    Conflict(
        BY_PROBABILITY,
        when("radio.coding", "adaptive"),
        "the merge divides by decoding probabilities, which that coding lacks",
    ),
    Conflict(
        BY_PROBABILITY,
        when("radio.channel"),
        "the merge divides by decoding probabilities, which are not known for your own channel",
    ),
    Conflict(
        when("server.edge_rounds"),
        when("server.aggregation", "async", "buffered"),
        "edge servers count their rounds in cohorts",
    ),
    Conflict(when("radio.channel"), when("radio.snr_log"), "each gives the links' fades"),
)
