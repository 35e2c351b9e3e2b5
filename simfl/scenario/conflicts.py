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
NOISY = When("privacy.noise_multiplier is above 0", lambda scenario: scenario.privacy.noise_multiplier > 0)
NOT_THE_MEAN = When("server.combine is not mean", lambda scenario: scenario.server.combine != "mean")
IN_THE_AIR = when("radio.access", "air")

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
    Conflict(
        when("server.combine", "median", "trimmed-mean", "krum"),
        when("server.aggregation", "semi-async", "async"),
        "updates are then merged one at a time, so there is none to outvote an attacker",
    ),
    Conflict(IN_THE_AIR, NOT_THE_MEAN, "the server hears only the sum of the updates"),
    Conflict(
        IN_THE_AIR,
        When("upload.compressor is not none", lambda scenario: scenario.upload.compressor != "none"),
        "every device must send every value, unquantised, at the same moment",
    ),
    Conflict(NOISY, IN_THE_AIR, "the senders' common scale would reveal the largest update"),
    Conflict(
        NOISY, When("privacy.clip is unset", lambda scenario: scenario.privacy.clip is None), "the clip sizes the noise"
    ),
    Conflict(NOISY, NOT_THE_MEAN, "the noise is sized for a sum"),
    Conflict(
        NOISY,
        when("server.sampling", "power-of-choice", "oort"),
        "the choice of devices would reveal their losses, which the noise does not cover",
    ),
    Conflict(
        NOISY,
        when("upload.compressor", "cmfl"),
        "whether a device sends would reveal its update, which the noise does not cover",
    ),
    Conflict(NOISY, when("upload.reference", "ideal"), "that reference holds the updates without noise"),
)
