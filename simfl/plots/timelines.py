"""The timeline: a row for each device and each decoder, and one for the server's merges."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from simfl.analysis import one_run
from simfl.analysis.runs import setting
from simfl.errors import InputError
from simfl.plots import style
from simfl.plots.intervals import Window, coverage, inside, rectangles, time_axis, time_window, write_where_it_fits
from simfl.plots.timeline_spans import (
    FREQUENCY_COLOURS,
    KIND_COLOURS,
    LOSS_MARKS,
    RETRANSMISSION_COLOUR,
    drawn_spans,
    merge_times,
    retransmissions,
    round_starts,
)
from simfl.trace.tables import Trace

NAMED_ROWS = 40
MOST_RECTANGLES = 20_000
MOST_MARKS = 300
MOST_ROUND_MARKS = 12


@dataclass(frozen=True)
class _Rows:
    """Equal rows, in the order of `names`, that fill the y axis from `top` to `bottom`."""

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
    """Draw what each device and decoder did, with CPU frequencies, each attempt at a layer, merges and lost jobs.

    `window` is (start, end) in seconds or "all", and by default the first rounds. Without `devices`, all that
    work in the window have a row. `run` picks one of a sweep.
    """
    ax = style.axes(ax, style.WIDE, grid=False)
    trace = one_run(trace, run)
    if trace.spans.empty:
        return style.note(ax, "No job was recorded")
    start, end = time_window(trace, window)
    spans = inside(drawn_spans(trace), start, end)
    # A device that moves is listed under the cell of its first job in the window.
    cells = spans.groupby("device")["cell"].first().dropna().astype(int) if len(trace.cells) > 1 else None
    names = _device_order(trace, spans, devices, cells)
    spans = spans[spans["device"].isin(names)]
    decoding = spans[spans["decoder"] >= 0]
    decoders = pd.Index(np.unique(decoding["decoder"]))
    # The server's rows keep a readable height however many devices there are.
    unit = max(len(names) / 22, 1)
    fleet = _Rows(names, 0, len(names))
    top = fleet.bottom + 0.4 * unit
    server = _Rows(decoders, top, top + unit * min(len(decoders), 4))
    merge_row = server.bottom + unit / 2
    ax.set_ylim(merge_row + unit / 2, -0.04 * merge_row)
    time_axis(ax, trace, start, end)

    shades = _frequency_scale(ax, trace)
    _draw(ax, spans, "device", fleet, shades)
    _draw(ax, decoding, "decoder", server, shades)
    row_points = ax.bbox.height * 72 / ax.figure.dpi / (merge_row + unit / 2)
    if len(names) <= 25 and row_points >= 10 and len(spans) <= MOST_RECTANGLES:
        _annotate(ax, spans[spans["kind"] == "compute"], decoding, fleet, server, shades)
    marks = [*_mark_retransmissions(ax, trace, spans, fleet), *_mark_merges(ax, trace, merge_row)]
    marks += _mark_losses(ax, trace, fleet)
    _mark_rounds(ax, trace)
    _name_rows(ax, fleet, server, merge_row, cells, ordered=devices is None)
    kinds = [Patch(color=KIND_COLOURS[kind], label=kind) for kind in KIND_COLOURS if (spans["kind"] == kind).any()]
    style.legend_above(ax, [*kinds, *marks], handlelength=1.2)
    return ax


def _device_order(
    run: Trace, spans: pd.DataFrame, devices: int | Iterable[int] | None, cells: pd.Series | None
) -> pd.Index:
    if devices is not None:
        listed = list(devices) if isinstance(devices, Iterable) else [devices]
        chosen, count = pd.Index(listed).unique(), setting(run, "devices.count")[0]
        if chosen.empty or chosen.min() < 0 or chosen.max() >= count:
            raise InputError(f"devices must be among 0 to {count - 1:.0f}")
        return chosen
    jobs = spans[spans["update"] >= 0].groupby(["device", "update"])["end_s"].max()
    first_end = jobs.groupby("device").min()
    order = first_end.index if len(first_end) <= NAMED_ROWS else first_end.sort_values(kind="stable").index
    return order if cells is None else cells.reindex(order).sort_values(kind="stable").index


def _frequency_scale(ax: Axes, run: Trace) -> ScalarMappable:
    lowest, highest = run.devices["min_frequency_hz"].min(), run.devices["max_frequency_hz"].max()
    shades = ScalarMappable(Normalize(lowest / 1e9, highest / 1e9), FREQUENCY_COLOURS)
    if lowest < highest:
        bar = ax.figure.colorbar(shades, cax=ax.inset_axes((1.012, 0.45, 0.011, 0.55)))
        bar.set_label("CPU frequency (GHz)", size=style.SMALL_FONT)
        bar.ax.tick_params(labelsize=style.SMALL_FONT, length=2)
        bar.ax.spines[:].set_visible(False)
    return shades


def _draw(ax: Axes, spans: pd.DataFrame, row_column: str, rows: _Rows, shades: ScalarMappable) -> None:
    colours = to_rgba_array(list(KIND_COLOURS.values()))[spans["kind"].cat.codes]
    computing = ((spans["kind"] == "compute") & spans["frequency_hz"].notna()).to_numpy()
    colours[computing] = shades.to_rgba(spans["frequency_hz"].to_numpy()[computing] / 1e9)
    roomy = len(rows.names) <= 4 * NAMED_ROWS
    if roomy and len(spans) <= MOST_RECTANGLES:
        middle, half = rows.middles(spans[row_column]), 0.4 * rows.height
        # White parts neighbours; a span too short to survive that is outlined in its own colour instead.
        short = (spans["end_s"] - spans["start_s"]).to_numpy() < np.ptp(ax.get_xlim()) / 800
        outlines = np.where(short[:, None], colours, 1.0)
        edges = {"edgecolors": outlines, "linewidths": np.where(short, 0.6, 0.3)} if len(spans) <= 1000 else {}
        rectangles(ax, spans, middle - half, middle + half, facecolors=colours, **edges)
        return
    # Too many to draw one by one: each pixel takes the mean colour of what it covers.
    edges_s = np.linspace(*ax.get_xlim(), 1601)
    height = min(len(rows.names), 600)
    pixel_of_row = np.arange(len(rows.names)) * height // len(rows.names)
    pixel = pixel_of_row[rows.names.get_indexer(spans[row_column])]
    weight = 1 / np.bincount(pixel_of_row)[pixel]
    ink = np.stack([coverage(spans, pixel, weight * (1 - part), height, edges_s) for part in colours.T[:3]], axis=-1)
    if height <= NAMED_ROWS:
        ink = np.repeat(ink, 10, axis=0) * np.tile([0, *[1] * 8, 0], height)[:, None, None]
    extent = (edges_s[0], edges_s[-1], rows.bottom, rows.top)
    ax.imshow((1 - ink).clip(0, 1), extent=extent, aspect="auto", origin="upper", interpolation="antialiased")


def _annotate(
    ax: Axes, computing: pd.DataFrame, decoding: pd.DataFrame, fleet: _Rows, server: _Rows, shades: ScalarMappable
) -> None:
    computing = computing.dropna(subset="frequency_hz")
    gigahertz = computing["frequency_hz"] / 1e9
    ink = np.where(np.asarray(shades.norm(gigahertz.to_numpy())) > 0.35, "white", "black")
    write_where_it_fits(ax, computing, fleet.middles(computing["device"]), gigahertz.map("{:.2f}".format), ink)
    if len(server.names) <= 4:
        write_where_it_fits(ax, decoding, server.middles(decoding["decoder"]), decoding["layer"], "white")


def _mark_retransmissions(ax: Axes, run: Trace, spans: pd.DataFrame, fleet: _Rows) -> list[Any]:
    """Underline the slots with a retransmission or, where slots were not recorded, shade their share of an upload."""
    if len(run.blocks):
        slots, words = inside(retransmissions(run), *ax.get_xlim()), "retransmission"
        slots = slots[slots["device"].isin(fleet.names)]
        thickness = pd.Series(0.3, slots.index)
    else:
        slots, words = spans[(spans["kind"] == "upload") & (spans["retransmissions"] > 0)], "share retransmitted"
        thickness = 0.8 * slots["retransmissions"] / slots["transport_blocks"]
    if slots.empty or len(slots) > MOST_RECTANGLES:
        return [Patch(color="none", label="retransmissions are too many to mark")] if len(slots) else []
    floor = fleet.middles(slots["device"]) + 0.4
    look = {"facecolors": RETRANSMISSION_COLOUR, "edgecolors": RETRANSMISSION_COLOUR, "linewidths": 0.2}
    rectangles(ax, slots, floor - thickness, floor, **look)
    return [Patch(color=RETRANSMISSION_COLOUR, label=words)]


def _mark_merges(ax: Axes, run: Trace, merge_row: float) -> list[Any]:
    start, end = ax.get_xlim()
    merges = merge_times(run)
    merges = merges[merges["time_s"].between(start, end)]
    marks: list[Any] = []
    for in_cloud, times in merges.groupby("in_cloud")["time_s"]:
        ticks = np.unique(((times - start) / (end - start)).round(4)) * (end - start) + start
        marker, size, words = ("o", 4, "merge in the cloud") if in_cloud else ("|", 8, "merge")
        look: dict[str, Any] = {"color": "black", "ms": size, "mew": 0.8, "rasterized": len(ticks) > MOST_MARKS}
        marks += ax.plot(ticks, np.full(len(ticks), merge_row), marker, label=words, clip_on=False, **look)
    return marks


def _mark_losses(ax: Axes, run: Trace, fleet: _Rows) -> list[Any]:
    """Mark the end of each job whose update was lost, with a shape and a colour for each cause."""
    jobs = run.updates[run.updates["end_s"].between(*ax.get_xlim()) & run.updates["device"].isin(fleet.names)]
    lost = jobs[jobs["outcome"].isin(list(LOSS_MARKS))]
    size = 6 if len(fleet.names) <= NAMED_ROWS and len(lost) <= 50 else 3.5
    marks: list[Any] = []
    for outcome, own in lost.groupby("outcome", observed=True):
        mark = LOSS_MARKS[outcome]
        # More marks than this would hide the spans.
        if len(own) > MOST_MARKS:
            marks.append(Patch(color="none", label=f"{mark.words}: {len(own):,}, not marked"))
            continue
        look: dict[str, Any] = {"ms": size, "mfc": mark.colour, "mec": "black", "mew": size / 12, "clip_on": False}
        marks += ax.plot(own["end_s"], fleet.middles(own["device"]), mark.marker, label=mark.words, **look)
    return marks


def _mark_rounds(ax: Axes, run: Trace) -> None:
    start, end = ax.get_xlim()
    rounds = round_starts(run)
    rounds = rounds[(rounds >= start) & (rounds < end)]
    if len(rounds) > MOST_ROUND_MARKS:
        ticks = MaxNLocator(MOST_ROUND_MARKS, integer=True, steps=[1, 2, 5, 10])
        rounds = rounds[rounds.index.isin(ticks.tick_values(rounds.index[0], rounds.index[-1]))]
    ax.vlines(rounds, 0, 1, transform=ax.get_xaxis_transform(), color="0.8", linewidth=0.6, zorder=0)
    clear_from = start
    for number, time in rounds.items():
        room = (end - start) * 0.6 * ax.figure.dpi / ax.bbox.width
        if clear_from <= time <= end - room:
            place: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
            ax.annotate(f"round {number}", (time, 1), (2, -1), va="top", size=6.5, color="0.35", **place)
            clear_from = time + room


def _name_rows(ax: Axes, fleet: _Rows, server: _Rows, merge_row: float, cells: pd.Series | None, ordered: bool) -> None:
    cell = None if cells is None else cells.reindex(fleet.names)
    if cell is not None and ordered:
        for boundary in np.flatnonzero(np.diff(cell)) + 1:
            ax.axhline(float(boundary), color="0.4", linewidth=0.5)
    if len(fleet.names) <= NAMED_ROWS:
        places = [""] * len(fleet.names) if cell is None else cell.map("cell {:.0f}, ".format, "ignore").fillna("")
        names = (f"{place}device {name}" for place, name in zip(places, fleet.names, strict=True))
        ticks = dict(zip(fleet.middles(fleet.names), names, strict=True))
    elif cell is not None and ordered:
        ticks = {fleet.middles(own.index).mean(): f"cell {name:.0f} ({len(own):,})" for name, own in cell.groupby(cell)}
    else:
        order = ",\nby their first\njob's end" if ordered else ""
        ticks = {fleet.bottom / 2: f"{len(fleet.names):,} devices{order}"}
    if len(server.names) <= 4:
        ticks |= dict(zip(server.middles(server.names), (f"decoder {name}" for name in server.names), strict=True))
    else:
        ticks[(server.top + server.bottom) / 2] = f"{len(server.names):,} decoders"
    ticks[merge_row] = "merges"
    ax.set_yticks(list(ticks), list(ticks.values()), size=6 if 25 < len(fleet.names) <= NAMED_ROWS else 8)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
