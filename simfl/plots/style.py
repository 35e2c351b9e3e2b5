"""The look of every picture, set on its own axes so that a user's rcParams stay as they are."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from simfl.errors import InputError
from simfl.io.outputs import writing

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, BLACK, YELLOW = "#CC79A7", "#56B4E9", "#000000", "#F0E442"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK)
DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^vP"
ACTIVITY_COLOURS = {
    "download": YELLOW,
    "compute": BLUE,
    "qpu": PURPLE,
    "wait": "#D4D4D4",
    "upload": ORANGE,
    "queue": "#8C8C8C",
    "decode": GREEN,
    "idle": "#E8E2D0",
}

SIZE = (5.2, 3.5)
WIDE = (10.0, 4.6)
STRIP = (10.0, 3.5)
SMALL_FONT = 8
FORMATS = ("png", "pdf", "svg")

_OWN = "simfl"
_LABELS = {
    "time_s": "Simulated time (s)",
    "bits": "Bits sent",
    "loss": "Loss (nats)",
    "fidelity": "Fidelity to the full depth",
    "entropy_bits": "Entanglement entropy (bits)",
    "radio.snr_db": "Mean SNR (dB)",
    "rate": "Uploads decoded",
    "bits_per_s_hz": "Throughput (bit/s/Hz)",
}
_UNITS = {"s": "s", "j": "J", "hz": "Hz", "w": "W", "db": "dB", "m": "m", "bps": "bit/s"}


def axes(ax: Axes | None, size: tuple[float, float] = SIZE, grid: bool = True) -> Axes:
    """The user's axes or new ones, in the common style."""
    if ax is None:
        from matplotlib import pyplot

        ax = adopt(pyplot.figure(), size)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(color="0.92", linewidth=0.7)
    return ax


def adopt(figure: Figure, size: tuple[float, float]) -> Axes:
    """The axes of a figure that is simfl's own, and so may be widened for a legend."""
    figure.set(gid=_OWN, size_inches=size, layout_engine="constrained")
    return figure.add_subplot()


def literal(text: object) -> str:
    """A user's text for matplotlib, which reads $…$ as a formula and hides _names from legends."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def label(axis: Axis, column: str) -> None:
    """Name an axis after a column or a scenario key, with its unit."""
    stem, _, ending = column.rpartition("_")
    name, unit = (stem, f" ({_UNITS[ending]})") if stem and ending in _UNITS else (column, "")
    text = _LABELS.get(column, (name if "." in name else name.replace("_", " ").capitalize()) + unit)
    if column in ("accuracy", "rate") or ending == "share":
        text += " (%)"
        axis.set_major_formatter(PercentFormatter(1, symbol=""))
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    elif column == "bits":
        axis.set_major_formatter(EngFormatter(sep="\N{THIN SPACE}"))
    elif column in ("round", "depth", "layer", "device", "step"):
        whole_ticks(axis)
    axis.set_label_text(literal(text))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def series_style(number: int) -> dict[str, Any]:
    """A colour and a dash. They cycle with different periods, so 28 series differ."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number % len(DASHES)]}


def legend(ax: Axes, handles: Sequence[Artist] | None = None, beside: bool = False, **options: Any) -> None:
    """A legend of what has a label, beside the axes where it would cover them."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if not handles:
        return
    if len(handles) > len(COLOURS) * len(DASHES):
        ax.set_title(f"{len(handles):,} series are too many to tell apart; select fewer", size=SMALL_FONT)
        return
    bulky = len(handles) > 5 or max(len(str(handle.get_label())) for handle in handles) > 40
    beside = beside or (bulky and "loc" not in options)
    if beside:
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + (len(handles) - 1) // 16}
    drawn = ax.legend(handles=handles, frameon=False, fontsize=SMALL_FONT, title_fontsize=SMALL_FONT, **options)
    if beside:
        make_room(ax, drawn)


def make_room(ax: Axes, *beside: Artist) -> None:
    """Widen a figure of simfl's own for what stands beside its axes, which would otherwise be squeezed."""
    if ax.figure.get_gid() == _OWN:
        inches = sum(box.width for artist in beside if (box := artist.get_tightbbox())) / ax.figure.dpi
        cast(Figure, ax.figure).set_figwidth(SIZE[0] - 0.6 + inches)


def note(ax: Axes, text: str) -> Axes:
    """Say why there is nothing to draw."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="0.35")
    ax.set(xticks=[], yticks=[])
    return ax


def save(picture: Axes | Figure, path: str | PathLike[str], force: bool = False, dpi: int = 200) -> Path:
    """Write a .png, .pdf or .svg file, with fonts that publishers accept. Only `force` replaces a file."""
    path = Path(path)
    kind = path.suffix[1:].lower()
    if kind not in FORMATS:
        raise InputError(f"{path}: a picture's name ends in one of .{', .'.join(FORMATS)}")
    figure = cast(Figure, picture.figure.figure)
    with writing(path, force) as draft, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, format=kind, dpi=dpi, bbox_inches="tight", pad_inches=0.05)
    return path
