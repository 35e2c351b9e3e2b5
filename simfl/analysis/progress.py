"""How a value changes through a run, and where it ends."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simfl.analysis.runs import as_measure, counted, located, point_numbers, states
from simfl.analysis.series import Depth, history
from simfl.errors import InputError
from simfl.trace.tables import Trace

AXES = {"round": "rounds", "time_s": "time_s", "energy_j": "energy_j", "bits": "bits"}
"""The columns of `evaluations` that grow through a run, and the column of `runs` where each ends."""

CURVE_POINTS = 500


def final_value(
    trace: Trace, value: str, depth: Depth = "all", last: int = 1, per_run: bool = False, by_device: bool = False
) -> pd.DataFrame:
    """Give the last `value` of each complete run, or the mean of its `last` few.

    `value` is a column of `evaluations` or `merges`, or a name that a plug-in logged.
    """
    if last < 1:
        raise InputError(f"last = {last} must be at least 1")
    rows, within = history(trace, value, (), depth, by_device)
    by = ["position", *within]
    ends = rows.groupby(by).tail(last).groupby(by)[[value]].mean().reset_index()
    return as_measure(trace, ends, per_run, within, valid=states(trace) == "complete")


def logged(trace: Trace, by_device: bool = False, per_run: bool = False) -> pd.DataFrame:
    """Give the `mean`, `min` and `max` of all the numbers that plug-ins logged by each `name`."""
    within = ["name", "device"] if by_device else ["name"]
    entries = located(trace, trace.logs, [*within, "value"])
    rows = entries.groupby(["position", *within], observed=True)["value"].agg(["mean", "min", "max"])
    return as_measure(trace, rows.reset_index(), per_run, within)


def curves(
    trace: Trace,
    x: str = "time_s",
    y: str = "accuracy",
    depth: Depth = "full",
    at: ArrayLike | None = None,
    hold: bool = False,
    per_run: bool = False,
    by_device: bool = False,
) -> pd.DataFrame:
    """Give `y` against `round`, `time_s`, `energy_j` or `bits`, averaged over seeds.

    `y` is a column of `evaluations` or `merges`, or a name that a plug-in logged. A run's value at x is its latest
    by then. A curve ends with its shortest run, so that every seed is in every mean; with `hold`, runs that have
    ended keep their last value. `at` names the x values.
    """
    if x not in AXES or y == x:
        raise InputError(f"a curve's x is one of {', '.join(AXES)}, and its y another column; got {x!r}")
    rows, within = history(trace, y, [x], depth, by_device)
    rows = rows[counted(trace)[rows["position"]]]
    point = point_numbers(trace)[rows["position"]]
    lines = [
        _on_common_axis(line, x, y, at, hold).assign(**{name: line[name].iloc[0] for name in within})
        for _, line in rows.groupby([point, *within])
    ]
    rows = pd.concat(lines) if lines else rows
    return as_measure(trace, rows[["position", *within, x, y]], per_run, [*within, x])


def _on_common_axis(rows: pd.DataFrame, x: str, y: str, at: ArrayLike | None, hold: bool) -> pd.DataFrame:
    """Give each run's latest `y` at the same values of `x`, so that the runs can be averaged."""
    xs, ys, runs = rows[x].to_numpy(), rows[y].to_numpy(float), rows.groupby("position").indices
    ends = [xs[own[-1]] for own in runs.values()]
    if at is None:
        # A logged value may begin later in one run than in another.
        start = max(xs[own[0]] for own in runs.values())
        grid = np.unique(xs[(xs >= start) & (xs <= max(start, max(ends) if hold else min(ends)))])
        if len(runs) > 1 and len(grid) > CURVE_POINTS:
            grid = grid[np.linspace(0, len(grid) - 1, CURVE_POINTS).astype(int)]
    else:
        grid = np.atleast_1d(at)
    values = []
    for own in runs.values():
        latest = np.searchsorted(xs[own], grid, side="right") - 1
        values.append(np.where((latest >= 0) & (hold | (grid <= min(ends))), ys[own][latest], np.nan))
    return pd.DataFrame(
        {"position": np.repeat(list(runs), len(grid)), x: np.tile(grid, len(runs)), y: np.concatenate(values)}
    )
