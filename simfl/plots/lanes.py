"""The timeline: a lane for each device and each decoder, and one for the server's merges."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array
from matplotlib.patches import Patch

from simfl.analysis import one_run
from simfl.analysis.jobs import DROPPED
from simfl.analysis.runs import setting
from simfl.errors import InputError
from simfl.plots import style
from simfl.plots.intervals import Window, coverage, inside, rectangles, time_axis, time_window, write_where_it_fits
from simfl.trace.tables import Trace

NAMED_LANES = 40
MOST_RECTANGLES = 20_000
MOST_MARKS = 300
FREQUENCY_COLOURS = LinearSegmentedColormap.from_list("frequency", ["#B5DCF4", style.BLUE, "#06365C"])
KIND_COLOURS = {name: colour for name, colour in style.ACTIVITY_COLOURS.items() if name not in ("decode", "idle")} | {
    "layer decoded": style.GREEN,
    "layer failed": "#9E1B00",
    "away": "#F1E3EC",
}


@dataclass(frozen=True)
class _Lanes:
    """Equal lanes, in the order of `names`, that fill the y axis from `top` to `bottom`."""

    names: pd.Index
    top: float
    bottom: float

    @property
    def height(self) -> float:
        return (self.bottom - self.top) / max(len(self.names), 1)

    def middles(self, names: Iterable[int]) -> np.ndarray:
        return self.top + (self.names.get_indexer(names) + 0.5) * self.height


def timeline(
    trace: Trace,
    window: Window = None,
    devices: int | Iterable[int] | None = None,
    run: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """What each device and decoder did, with CPU frequencies, each attempt at a layer, merges and drops.

    `window` is (start, end) in seconds or "all", and by default the first rounds. Without `devices`, all that
    work in the window have a lane. `run` picks one of a sweep.
    """
    ax = style.axes(ax, style.WIDE, grid=False)
    trace = one_run(trace, run)
    if trace.spans.empty:
        return style.note(ax, "No job was recorded")
    start, end = time_window(trace, window)
    spans = inside(drawn_spans(trace), start, end)
    names = _device_order(trace, spans, devices)
    spans = spans[spans["device"].isin(names)]
    decoding = spans[spans["decoder"] >= 0]
    decoders = pd.Index(np.unique(decoding["decoder"]))
    # The server's lanes keep a readable height however many devices there are.
    unit = max(len(names) / 22, 1)
    fleet = _Lanes(names, 0, len(names))
    top = fleet.bottom + 0.4 * unit
    server = _Lanes(decoders, top, top + unit * min(len(decoders), 4))
    merge_lane = server.bottom + unit / 2
    ax.set_ylim(merge_lane + unit / 2, -0.1 * unit)
    time_axis(ax, trace, start, end)

    shades = _frequency_scale(ax, trace)
    _draw(ax, spans, "device", fleet, shades)
    _draw(ax, decoding, "decoder", server, shades)
    if len(names) <= 25 and len(spans) <= MOST_RECTANGLES:
        _annotate(ax, spans[spans["kind"] == "compute"], decoding, fleet, server, shades)
    marks = _mark_events(ax, trace, fleet, merge_lane)
    _name_lanes(ax, fleet, server, merge_lane, ordered=devices is None)
    kinds = [Patch(color=KIND_COLOURS[kind], label=kind) for kind in KIND_COLOURS if (spans["kind"] == kind).any()]
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    style.legend(ax, [*kinds, *marks], ncols=11, columnspacing=1.1, handlelength=1.2, handletextpad=0.4, **place)
    return ax


def drawn_spans(run: Trace) -> pd.DataFrame:
    """Absences and then jobs' spans, with a `kind` from `KIND_COLOURS` and the job's `frequency_hz`."""
    spans = run.spans[run.spans["activity"] != "idle"]
    kinds = pd.Index(KIND_COLOURS)
    activity = spans["activity"].astype("category")
    kind = kinds.get_indexer(activity.cat.categories)[activity.cat.codes]
    failed = (spans["result"] != "done").to_numpy()
    kind = np.where(activity == "decode", kinds.get_loc("layer decoded") + failed, kind)
    frequency = run.updates.set_index("update")["frequency_hz"].reindex(spans["update"]).to_numpy()
    away = run.absences.assign(update=-1, layer=0, decoder=-1, energy_j=0.0, kind=kinds.get_loc("away"))
    away["end_s"] = away["end_s"].clip(upper=run.spans["end_s"].max())
    away = away[away["end_s"] > away["start_s"]]
    jobs = spans.drop(columns=["activity", "result"]).assign(kind=kind, frequency_hz=frequency)
    rows = pd.concat([away, jobs], ignore_index=True)
    return rows.assign(kind=pd.Categorical.from_codes(rows["kind"], kinds))


def _device_order(run: Trace, spans: pd.DataFrame, devices: int | Iterable[int] | None) -> pd.Index:
    if devices is not None:
        listed = list(devices) if isinstance(devices, Iterable) else [devices]
        chosen, count = pd.Index(listed).unique(), setting(run, "devices.count")[0]
        if chosen.empty or chosen.min() < 0 or chosen.max() >= count:
            raise InputError(f"devices must be among 0 to {count - 1:.0f}")
        return chosen
    jobs = spans[spans["update"] >= 0].groupby(["device", "update"])["end_s"].max()
    first_end = jobs.groupby("device").min()
    return first_end.index if len(first_end) <= NAMED_LANES else first_end.sort_values(kind="stable").index


def _frequency_scale(ax: Axes, run: Trace) -> ScalarMappable:
    lowest, highest = run.devices["min_frequency_hz"].min(), run.devices["max_frequency_hz"].max()
    shades = ScalarMappable(Normalize(lowest / 1e9, highest / 1e9), FREQUENCY_COLOURS)
    if lowest < highest:
        bar = ax.figure.colorbar(shades, cax=ax.inset_axes((1.012, 0.45, 0.011, 0.55)))
        bar.set_label("CPU frequency (GHz)", size=style.SMALL_FONT)
        bar.ax.tick_params(labelsize=style.SMALL_FONT, length=2)
        bar.ax.spines[:].set_visible(False)
    return shades


def _draw(ax: Axes, spans: pd.DataFrame, lane_column: str, lanes: _Lanes, shades: ScalarMappable) -> None:
    colours = to_rgba_array(list(KIND_COLOURS.values()))[spans["kind"].cat.codes]
    computing = ((spans["kind"] == "compute") & spans["frequency_hz"].notna()).to_numpy()
    colours[computing] = shades.to_rgba(spans["frequency_hz"].to_numpy()[computing] / 1e9)
    roomy = len(lanes.names) <= 4 * NAMED_LANES
    if roomy and len(spans) <= MOST_RECTANGLES:
        middle, half = lanes.middles(spans[lane_column]), 0.4 * lanes.height
        # White parts neighbours; a span too short to survive that is outlined in its own colour instead.
        short = (spans["end_s"] - spans["start_s"]).to_numpy() < np.ptp(ax.get_xlim()) / 800
        outlines = np.where(short[:, None], colours, 1.0)
        edges = {"edgecolors": outlines, "linewidths": np.where(short, 0.6, 0.3)} if len(spans) <= 1000 else {}
        rectangles(ax, spans, middle - half, middle + half, facecolors=colours, **edges)
        return
    # Too many to draw one by one: each pixel takes the mean colour of what it covers.
    edges_s = np.linspace(*ax.get_xlim(), 1601)
    rows = min(len(lanes.names), 600)
    row_of_lane = np.arange(len(lanes.names)) * rows // len(lanes.names)
    row = row_of_lane[lanes.names.get_indexer(spans[lane_column])]
    weight = 1 / np.bincount(row_of_lane)[row]
    ink = np.stack([coverage(spans, row, weight * (1 - part), rows, edges_s) for part in colours.T[:3]], axis=-1)
    if rows <= NAMED_LANES:
        ink = np.repeat(ink, 10, axis=0) * np.tile([0, *[1] * 8, 0], rows)[:, None, None]
    extent = (edges_s[0], edges_s[-1], lanes.bottom, lanes.top)
    ax.imshow((1 - ink).clip(0, 1), extent=extent, aspect="auto", origin="upper", interpolation="antialiased")


def _annotate(
    ax: Axes, computing: pd.DataFrame, decoding: pd.DataFrame, fleet: _Lanes, server: _Lanes, shades: ScalarMappable
) -> None:
    computing = computing.dropna(subset="frequency_hz")
    gigahertz = computing["frequency_hz"] / 1e9
    ink = np.where(np.asarray(shades.norm(gigahertz.to_numpy())) > 0.35, "white", "black")
    write_where_it_fits(ax, computing, fleet.middles(computing["device"]), gigahertz.map("{:.2f}".format), ink)
    if len(server.names) <= 4:
        write_where_it_fits(ax, decoding, server.middles(decoding["decoder"]), decoding["layer"], "white")


def _mark_events(ax: Axes, run: Trace, fleet: _Lanes, merge_lane: float) -> list[Any]:
    start, end = ax.get_xlim()
    jobs = run.updates
    drops = jobs[jobs["outcome"].isin(DROPPED) & jobs["end_s"].between(start, end) & jobs["device"].isin(fleet.names)]
    merges = run.merges["time_s"][run.merges["time_s"].between(start, end)]
    marks: list[Any] = []
    if len(merges):
        look: dict[str, Any] = {"color": "black", "ms": 8, "mew": 0.8, "rasterized": len(merges) > MOST_MARKS}
        ticks = np.unique(((merges - start) / (end - start)).round(4)) * (end - start) + start
        marks += ax.plot(ticks, np.full(len(ticks), merge_lane), "|", label="merge", clip_on=False, **look)
    # More crosses than this would hide the lanes; failed layers still show in the colours.
    if 0 < len(drops) <= MOST_MARKS:
        size = 6 if len(fleet.names) <= NAMED_LANES and len(drops) <= 50 else 3
        look = {"color": "black", "ms": size, "mew": size / 5}
        marks += ax.plot(drops["end_s"], fleet.middles(drops["device"]), "x", label="dropped", clip_on=False, **look)
    elif len(drops):
        marks.append(Patch(color="none", label=f"{len(drops):,} dropped (not marked)"))
    rounds = jobs.groupby("round")["start_s"].min()
    rounds = rounds[(rounds > start) & (rounds < end)]
    if len(rounds) <= 30:
        ax.vlines(rounds, 0, 1, transform=ax.get_xaxis_transform(), color="0.8", linewidth=0.6, zorder=0)
    return marks


def _name_lanes(ax: Axes, fleet: _Lanes, server: _Lanes, merge_lane: float, ordered: bool) -> None:
    if len(fleet.names) <= NAMED_LANES:
        ticks = dict(zip(fleet.middles(fleet.names), (f"device {name}" for name in fleet.names), strict=True))
    else:
        order = ",\nby their first\njob's end" if ordered else ""
        ticks = {fleet.bottom / 2: f"{len(fleet.names):,} devices{order}"}
    if len(server.names) <= 4:
        ticks |= dict(zip(server.middles(server.names), (f"decoder {name}" for name in server.names), strict=True))
    else:
        ticks[(server.top + server.bottom) / 2] = f"{len(server.names):,} decoders"
    ticks[merge_lane] = "merges"
    ax.set_yticks(list(ticks), list(ticks.values()), size=6 if 25 < len(fleet.names) <= NAMED_LANES else 8)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
