"""The report's tables, as text."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from simfl import analysis
from simfl.analysis.labels import number, percent, quantity, rate, value_text, with_intervals
from simfl.analysis.runs import WITHIN_A_RUN, is_sweep
from simfl.analysis.statistics import distinguishing, identity
from simfl.trace.tables import Trace

MOST_ROWS = 500

_MEASURES: dict[str, Callable[[Trace], pd.DataFrame]] = {
    "Energy by activity": analysis.energy,
    "Latency, from dispatch to end": analysis.latency,
    "Outcomes of jobs": analysis.outcomes,
    "Decoding rates": analysis.decoding_rates,
    "A device's time, on average": analysis.idle_time,
    "Use of the band": analysis.band_use,
    "Staleness of merged updates": analysis.staleness,
    "Fairness (Jain's index; 1 is even)": analysis.fairness,
    "Cost of computing": analysis.cost,
}


def measure_tables(trace: Trace, target: float | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each measure that has a value, with its title."""
    if target is not None:
        table = analysis.to_target(trace, target).drop(columns="depth")
        bounds = [] if (table["reached"] < table["runs"]).any() else table.filter(like="_at_least").columns
        yield (
            f"To reach {percent(target)} at full depth" + (": no run was evaluated" if table.empty else ""),
            _readable(table.drop(columns=bounds), is_sweep(trace)),
        )
    for title, measure in _MEASURES.items():
        table = measure(trace)
        if table["runs"].any():
            shown = f"{title} (the first {MOST_ROWS} of {len(table):,} rows)" if len(table) > MOST_ROWS else title
            yield shown, _readable(table.head(MOST_ROWS), is_sweep(trace))


def scenario_table(trace: Trace) -> pd.DataFrame:
    """Each key that is set, with its value; for a sweep, all the values that it takes."""
    if "scenario" in trace.info and not is_sweep(trace):
        settings = pd.json_normalize(trace.info["scenario"], max_level=1).map(lambda value: [value]).iloc[0]
    else:
        names = [name for name in trace.runs if "." in name or name in (*trace.keys, "planned_rounds")]
        settings = pd.Series({name: trace.runs[name].dropna().unique().tolist() for name in names}, dtype=object)
    rows = [(key, ", ".join(map(value_text, values))) for key, values in settings.items() if values not in ([], [None])]
    return pd.DataFrame([(key, text if len(text) <= 300 else f"{text[:300]} …") for key, text in rows])


def _readable(table: pd.DataFrame, sweep: bool) -> pd.DataFrame:
    keys = identity(table)
    needed = distinguishing(table, keys) + [key for key in keys if key in WITHIN_A_RUN]
    columns = {key: [value_text(value) for value in table[key]] for key in keys if key in needed}
    for name in table.columns[len(keys) + (0 if sweep else 2) :]:
        if not name.endswith(("_low", "_high")) and (name != "left_out" or table[name].any()):
            heading = name.replace("_at_least", "").removesuffix("_s").removesuffix("_j")
            heading += " at least" if name.endswith("_at_least") else ""
            columns[heading.replace("_", " ")] = with_intervals(table, name, _writer(name)).tolist()
    if "rate" in table:
        columns["rate"] = [rate(row) for row in table.itertuples()]
    return pd.DataFrame(columns).rename(columns={"bits per s hz": "bit/s/Hz"})


def _writer(column: str) -> Callable[..., str]:
    ending = column.removesuffix("_at_least").rpartition("_")[2]
    if ending in ("share", "rate", "theory"):
        return percent
    units = {"s": "s", "j": "J", "bits": "bit"}
    return partial(quantity, unit=units[ending]) if ending in units else number
