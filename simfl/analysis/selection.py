"""Part of a sweep, as a trace."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from simfl.analysis.labels import point_labels
from simfl.analysis.runs import is_sweep, states
from simfl.analysis.statistics import columns_of, matches
from simfl.errors import InputError
from simfl.trace.columns import TABLES
from simfl.trace.tables import Trace


def select(trace: Trace, where: Mapping[str, Any]) -> Trace:
    """Give the runs whose columns in `trace.runs` have these values. A list allows any of its entries."""
    keep = np.ones(len(trace.runs), bool)
    for key in columns_of(trace.runs, list(where)):
        allowed = where[key] if pd.api.types.is_list_like(where[key]) else [where[key]]
        keep &= np.any([matches(trace.runs[key], value) for value in allowed], axis=0)
    if not keep.any():
        raise InputError(f"no run has all of {dict(where)}")
    if keep.all():
        return trace
    earlier = trace.info.get("selection", {"where": {}, "runs": len(keep)})
    selection = earlier | {"where": earlier["where"] | dict(where)}
    return _part(trace, trace.runs[keep], trace.info | {"selection": selection}, single=False)


def one_run(trace: Trace, run: Any = None) -> Trace:
    """Give one run of a sweep as a single run: the one with this `run`, or else the first complete one."""
    if not is_sweep(trace):
        if run is not None:
            raise InputError(f"run {run} was asked for, but this is a single run and not a sweep")
        return trace
    position = int(np.argmax(states(trace) == "complete" if run is None else matches(trace.runs["run"], run)))
    row = trace.runs.iloc[[position]]
    label = point_labels(row, trace.keys)[0] or f"run {row['run'].iloc[0]}"
    info: dict[str, Any] = {"name": f"{trace.info.get('name', 'sweep')}: {label}"}
    if scenario := stored_scenarios(trace)[position]:
        info["scenario"] = scenario
    return _part(trace, row, info, single=True)


def stored_scenarios(trace: Trace) -> list[dict[str, Any] | None]:
    """Give each run's resolved scenario as it was stored; None for a run that never started."""
    if not is_sweep(trace):
        return [trace.info.get("scenario")]
    entries = trace.info.get("runs")
    return [entries[run].get("scenario") if entries else None for run in trace.runs["run"]]


def _part(whole: Trace, runs: pd.DataFrame, info: dict[str, Any], single: bool) -> Trace:
    """Give a trace of these runs. A table is cut out only when it is read, as it may not be in memory yet."""

    def rows(name: str) -> pd.DataFrame:
        table = getattr(whole, name)
        table = table[table["run"].isin(runs["run"])].reset_index(drop=True)
        return table.drop(columns=["run", *whole.keys]) if single else table

    tables: dict[str, Any] = {name: partial(rows, name) for name in TABLES}
    tables["runs"] = (runs.drop(columns="run") if single else runs).reset_index(drop=True)
    origins = {run: whole.origins[run] for run in runs["run"] if run in whole.origins}
    return Trace(**tables, keys=() if single else whole.keys, info=info, origins=origins)
