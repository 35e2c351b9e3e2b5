"""The standard pictures by name, as `simfl plot` and the report draw them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simfl.analysis import final_accuracy
from simfl.analysis.accuracy import Depth
from simfl.analysis.runs import point_keys
from simfl.analysis.statistics import distinguishing
from simfl.plots import style
from simfl.plots.band import band_shares
from simfl.plots.comparisons import against, bars, curves
from simfl.plots.distributions import class_mix, decoding_rates, energy_breakdown, latency_distribution
from simfl.plots.lanes import timeline
from simfl.trace.tables import Trace


class Picture(NamedTuple):
    """`draw` takes a trace, `ax` and the keywords in `options`. `needs` is a column of `evaluations`."""

    caption: str
    draw: Callable[..., Axes]
    options: tuple[str, ...] = ()
    needs: str | None = None
    size: tuple[float, float] = style.SIZE

    def possible(self, trace: Trace) -> bool:
        return self.needs is None or bool(trace.evaluations[self.needs].notna().any())

    def figure(self, trace: Trace, **options: Any) -> Figure:
        """A figure that pyplot does not know of, drawn with those of `options` that apply."""
        figure = Figure()
        own = {name: value for name, value in options.items() if name in self.options}
        self.draw(trace, ax=style.adopt(figure, self.size), **own)
        return figure


def _final_accuracy(trace: Trace, ax: Axes, depth: Depth | None = None) -> Axes:
    """Against the swept key with the most values, or else against depth."""
    keys = distinguishing(trace.runs, point_keys(trace))
    table = final_accuracy(trace, depth or ("full" if len(keys) > 1 else "all"))
    if not keys:
        return bars(table, "depth", "accuracy", ax)
    key = max(keys, key=lambda key: (key != "variant", trace.runs[key].nunique(dropna=False)))
    return against(table, key, "accuracy", ax)


def _curve(caption: str, x: str, y: str) -> Picture:
    return Picture(caption, partial(curves, x=x, y=y), ("depth",), y)


PICTURES = {
    "timeline": Picture("Timeline", timeline, ("window", "devices", "run"), size=style.WIDE),
    "accuracy-time": _curve("Accuracy against time", "time_s", "accuracy"),
    "accuracy-energy": _curve("Accuracy against energy", "energy_j", "accuracy"),
    "accuracy-bits": _curve("Accuracy against bits sent", "bits", "accuracy"),
    "accuracy-round": _curve("Accuracy by round", "round", "accuracy"),
    "final": Picture("Final accuracy", _final_accuracy, ("depth",), "accuracy"),
    "loss": _curve("Loss on held-out samples", "round", "loss"),
    "fidelity": _curve("Fidelity to the full depth", "round", "fidelity"),
    "entropy": _curve("Entanglement entropy", "round", "entropy_bits"),
    "energy": Picture("Energy by activity", energy_breakdown),
    "latency": Picture("Latency of jobs", latency_distribution),
    "decoding": Picture("Decoding rates beside theory", decoding_rates),
    "classes": Picture("Classes on each device", class_mix, ("run",), "accuracy"),
    "band": Picture("Shares of the band", band_shares, ("window", "run"), size=style.STRIP),
}
