"""The values that change through a run, found by name in `evaluations`, `merges` or `logs`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from simfl.analysis.runs import located
from simfl.analysis.statistics import columns_of
from simfl.errors import InputError, suggest
from simfl.logbook import WHOLE_RUN
from simfl.trace.tables import Trace

Depth = int | Literal["full", "all"]

LOGGED = "logs."
"""Written before a name, this asks for the logged value even where a table has a column of that name."""

CLOCKS = ["round", "time_s"]
_COLUMNS_OF_A_MEASURE = ("position", "run", "seed", "device", "state", "runs", "left_out", "reached")


def recorded(trace: Trace, name: str) -> bool:
    """Tell whether any run has a value in this column of `evaluations` or `merges`, which a trace may lack."""
    return any(name in table and table[name].notna().any() for table in (trace.evaluations, trace.merges))


def is_logged(trace: Trace, name: str) -> bool:
    """Tell whether a name can only mean a logged value, as neither `evaluations` nor `merges` has such a column."""
    return name not in trace.evaluations and name not in trace.merges


def logged_names(trace: Trace) -> list[str]:
    """Give the names that plug-ins gave to `log`, in order of first use."""
    return [str(name) for name in trace.logs["name"].unique()]


def history(
    trace: Trace, name: str, along: Sequence[str] = (), depth: Depth = "full", by_device: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Give the values of `name` in order, beside the columns `along`, and the columns that split a run's rows."""
    if not is_logged(trace, name):
        if by_device:
            raise InputError(f"only a logged value can be split by device, and {name} is not one")
        if name in trace.evaluations:
            return evaluations_at(trace, [*along, name], depth), ["depth"]
    elif name.removeprefix(LOGGED) not in logged_names(trace):
        known = [*trace.evaluations, *trace.merges, *logged_names(trace)]
        raise InputError(f"there is no column {name!r}, and nothing was logged by that name. {suggest(name, known)}")
    elif name in (*_COLUMNS_OF_A_MEASURE, *trace.keys):
        raise InputError(f"{name} is a column of the measure's own table; write {LOGGED + name!r} for the logged value")
    if not set(along) <= set(CLOCKS):
        raise InputError(f"{name} is known by round and time_s only, as it is not recorded at evaluations")
    if name in trace.merges:
        return located(trace, trace.merges, [*along, name]), []
    entries = log_entries(trace, name.removeprefix(LOGGED))
    if by_device:
        rows, within = entries[entries["device"] != WHOLE_RUN], ["device"]
        if rows.empty:
            raise InputError(f"{name} was logged for the whole run, and not by device")
    else:
        rows, within = _over_devices(entries), []
    return rows[["position", *within, *along]].assign(**{name: rows["value"]}), within


def evaluations_at(trace: Trace, columns: Sequence[str], depth: Depth) -> pd.DataFrame:
    """Give columns of the evaluations at one depth, at each run's full depth, or at all depths."""
    rows = located(trace, trace.evaluations, ["depth", *columns_of(trace.evaluations, columns)])
    if depth == "all" or rows.empty:
        return rows
    wanted = rows.groupby("position")["depth"].transform("max") if depth == "full" else depth
    chosen = rows[rows["depth"] == wanted]
    if chosen.empty:
        raise InputError(f"depth is 'full', 'all' or one of {rows['depth'].unique().tolist()}; got {depth!r}")
    return chosen


def log_entries(trace: Trace, name: str) -> pd.DataFrame:
    """Give the finite values that were logged by this name."""
    logs = trace.logs
    return located(trace, logs[(logs["name"] == name) & np.isfinite(logs["value"])], [*CLOCKS, "device", "value"])


def _over_devices(entries: pd.DataFrame) -> pd.DataFrame:
    """Give one value for each moment of a run: that of the whole run, or else the mean of each device's latest."""
    whole = entries["device"] == WHOLE_RUN
    by_device = entries[~entries["position"].isin(entries["position"][whole].unique())]
    earlier = by_device.groupby(["position", "device"])["value"].shift()
    changes = pd.DataFrame({"sum": by_device["value"] - earlier.fillna(0), "devices": earlier.isna()})
    totals = changes.groupby(by_device["position"]).cumsum()
    rows = pd.concat([entries[whole], by_device.assign(value=totals["sum"] / totals["devices"])])
    return rows.drop_duplicates(["position", *CLOCKS], keep="last")
