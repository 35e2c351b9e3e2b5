"""The [radio] table."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from simfl.errors import suggest
from simfl.plugins import is_plugin
from simfl.scenario.keys import (
    Fraction,
    InputPath,
    NonNegative,
    OneOf,
    PerDevice,
    Positive,
    Section,
    Spread,
    When,
    key,
    when,
)
from simfl.scenario.sections.learning import IN_COHORTS

DEFAULT_RATE_BPS = 11_250.0
"""The fixed rate if none is set. Each of three equal layers then needs an SINR of 1 on a tenth of the default band."""

SPLIT_RULES = ("progressive", "optimal")


def stated_layers(scenario: Any) -> int | None:
    """Give the model's number of layers, or None if only a plug-in's code can tell."""
    model = scenario.model
    if is_plugin(model.kind):
        return None
    return {"logistic": 1, "mlp": len(model.widths)}.get(model.kind, model.layers)


def _coded_as(name: str, unknown_layers: int, words: str) -> When:
    return When(
        f"radio.coding is {name}, or auto for {words}",
        lambda scenario: scenario.radio.coding_for(stated_layers(scenario) or unknown_layers) == name,
    )


FIXED_RATE = when("radio.coding", "auto", "superposition", "single")
SUPERPOSED = _coded_as("superposition", 2, "a model of several layers")
ADAPTIVE = _coded_as("adaptive", 1, "a model of one layer")
MEASURED = when("radio.fading", "measured")
MODELLED = When("radio.fading is not measured", lambda scenario: scenario.radio.fading != "measured")
BUILT_IN_CHANNEL = When("radio.channel is unset", lambda scenario: scenario.radio.channel is None)
BY_DISTANCE = when("radio.distance_m")


def _power_split(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in SPLIT_RULES:
        return value.lower()
    if not isinstance(value, list):
        raise ValueError(f"it takes a list of shares, or a name. {suggest(str(value), SPLIT_RULES)}")
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Radio(Section):
    """The uplink: its budget, its fading, how the band is shared and how a model is coded."""

    bandwidth_hz: Positive = key(37.5e3, "The whole band.", le=1e15)
    power_w: Annotated[Spread, PerDevice(1e-15, 1e6)] = key(0.1, "Transmit power; under `adaptive` coding, its cap.")
    snr_db: Annotated[Spread | None, PerDevice(-200, 200)] = key(
        None, "Mean SNR at full power on bandwidth_hz / server.cohort, whatever the power and noise.", MODELLED
    )
    path_gain: Annotated[Spread | None, PerDevice(1e-30, 1e6)] = key(None, "Mean power gain, as a ratio.", MODELLED)
    distance_m: Annotated[Spread | None, PerDevice(1e-3, 1e9)] = key(
        {"uniform": [640.0, 1160.0]}, "Distance to the server.", MODELLED
    )
    path_loss_db: float = key(40.0, "Path loss at 1 m.", BY_DISTANCE, ge=-100, le=300)
    path_loss_exponent: Positive = key(3.5, "The gain falls as distance to this power.", BY_DISTANCE, le=10)
    noise_dbm_per_hz: float | None = key(-174.0, "Noise as a density, so it grows with a share.", ge=-300, le=100)
    noise_w: Positive | None = key(None, "Noise as a power that is the same on any share.")
    shadowing_db: NonNegative = key(0.0, "Deviation of log-normal shadowing, drawn once per device.", MODELLED, le=50)
    fading: Annotated[str, OneOf("rayleigh", "rician", "none", "measured")] = key(
        "rayleigh", "Small-scale fading.", BUILT_IN_CHANNEL
    )
    channel: Annotated[Any, OneOf(plugin=True, optional=True)] = key(
        None, "Your own function for the gain of every link at a time. It takes the place of `fading`."
    )
    rician_k: NonNegative = key(4.0, "Direct over scattered power, as a ratio.", when("radio.fading", "rician"), le=1e6)
    doppler_hz: Positive | None = key(
        None,
        "Makes fading a process in time. If unset, each job has one independent fade.",
        when("radio.fading", "rayleigh", "rician"),
    )
    snr_log: Annotated[list[str] | None, BeforeValidator(_as_list), InputPath(logs=True)] = key(
        None,
        "Logs of SNR in dB (files, folders or patterns), dealt to devices in turn. Setting it selects `measured`.",
        MEASURED,
        min_length=1,
    )
    snr_column: str | None = key(None, "The logs' SNR column, if its name is unusual.", MEASURED)
    time_column: str | None = key(None, "The logs' time column, if its name is unusual.", MEASURED)
    access: Annotated[str, OneOf("ofdma", "tdma")] = key("ofdma", "Share the band, or take turns on all of it.")
    allocation: Annotated[Any, OneOf("optimal", "equal", "roulette", plugin=True)] = key(
        "optimal", "How a cohort shares the band.", when("radio.access", "ofdma"), IN_COHORTS
    )
    coding: Annotated[str, OneOf("auto", "superposition", "single", "adaptive")] = key(
        "auto",
        "Layers on top of each other, the model as one block, or a rate fitted to the known gain. `auto` is "
        "`adaptive` for a model of one layer unless a key of the fixed rate is set, and else `superposition`.",
    )
    fixed_rate_bps: Positive | None = key(
        None,
        f"Bit rate of every upload. If this, `threshold` and `airtime_s` are all unset, {DEFAULT_RATE_BPS:,.0f}.",
        FIXED_RATE,
    )
    threshold: Positive | None = key(
        None,
        "The SINR that an average layer needs on bandwidth_hz / server.cohort. It sets the airtime.",
        FIXED_RATE,
        ge=1e-9,
        le=1e9,
    )
    airtime_s: Positive | None = key(None, "Length of every upload. It sets the threshold.", FIXED_RATE)
    power_split: Annotated[Any, BeforeValidator(_power_split)] = key(
        "progressive",
        "Each layer's share of the power, or a rule: `progressive` opens one layer after another as the link allows, "
        "and `optimal` is the quantum paper's.",
        SUPERPOSED,
    )
    max_airtime_s: Positive | None = key(
        None,
        "Longest upload. A sender that cannot meet it stays silent. If unset, 1 s per 1,000 bits but at least 10 s.",
        ADAPTIVE,
    )
    time_weight: Fraction | None = key(None, "σ in an upload's cost; `cpu.time_weight` if unset.", ADAPTIVE)
    downlink_bps: Annotated[Spread | None, PerDevice(1e-3)] = key(None, "Download rate; instant if unset.")
    download_power_w: Annotated[Spread, PerDevice(0)] = key(
        0.0, "Power while downloading, on top of idle power.", when("radio.downlink_bps")
    )

    def coding_for(self, layers: int) -> str:
        """Give the coding of a model with this many layers, which is never `auto`."""
        if self.coding != "auto":
            return self.coding
        fixed = self.fixed_rate_bps or self.threshold or self.airtime_s or isinstance(self.power_split, list)
        return "superposition" if fixed or layers > 1 else "adaptive"
