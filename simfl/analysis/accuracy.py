"""What the evaluations say: final values, the price of a target, and curves."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simfl.analysis.runs import counted, located, point_keys, present, setting, states
from simfl.analysis.statistics import average, columns_of, group_numbers
from simfl.errors import InputError
from simfl.trace.tables import Trace

Depth = int | Literal["full", "all"]

AXES = {"round": "rounds", "time_s": "time_s", "energy_j": "energy_j", "bits": "bits"}
"""The columns of `evaluations` that grow through a run, and the column of `runs` where each ends."""

CURVE_POINTS = 500


def final_accuracy(trace: Trace, depth: Depth = "all", last: int = 1, per_run: bool = False) -> pd.DataFrame:
    """`accuracy` by `depth` at the end, or over the `last` evaluations. Only complete runs have one."""
    return final_value(trace, "accuracy", depth, last, per_run)


def final_value(trace: Trace, value: str, depth: Depth = "all", last: int = 1, per_run: bool = False) -> pd.DataFrame:
    """As `final_accuracy`, for any column of `evaluations`."""
    if last < 1:
        raise InputError(f"last = {last} must be at least 1")
    by = ["position", "depth"]
    ends = _evaluations(trace, [value], depth).groupby(by).tail(last)
    rows = ends.groupby(by)[[value]].mean().reset_index()
    return present(trace, rows, per_run, ["depth"], valid=states(trace) == "complete")


def to_target(trace: Trace, accuracy: float, depth: Depth = "full", per_run: bool = False) -> pd.DataFrame:
    """The `round`, `time_s`, `energy_j` and `bits` of the first evaluation that scores `accuracy`.

    They are infinite for a run that ends or diverges short of it, and so is any mean over such a run.
    `reached` counts the others. The columns ending `_at_least` take a run that merely ended at its totals.
    """
    if not 0 < accuracy <= 1:
        raise InputError(f"a target accuracy lies between 0 and 1, such as 0.7; got {accuracy}")
    by = ["position", "depth"]
    evaluations = _evaluations(trace, ["accuracy", *AXES], depth)
    first = evaluations[evaluations["accuracy"] >= accuracy].drop_duplicates(by)
    rows = evaluations[by].drop_duplicates().merge(first[[*by, *AXES]], how="left")
    rows.insert(2, "reached", rows["round"].notna())
    for axis, total in AXES.items():
        spent = np.where(states(trace) == "diverged", np.inf, setting(trace, total))
        rows[f"{axis}_at_least"] = rows[axis].fillna(pd.Series(spent[rows["position"]], rows.index))
        rows[axis] = rows[axis].fillna(np.inf)
    table = present(trace, rows, True, ["depth"], valid=counted(trace, ["complete", "diverged"]))
    if per_run:
        return table
    means = average(table).assign(reached=count_reached(table))
    return means.drop(columns=means.filter(regex="^(reached|.*_at_least)_(low|high)$").columns)


def count_reached(per_run: pd.DataFrame) -> pd.Series:
    """For each row of the average of `to_target`'s runs, how many reached the target."""
    means = average(per_run, "reached")
    return (means["reached"].fillna(0) * means["runs"]).round().astype(int)


def curves(
    trace: Trace,
    x: str = "time_s",
    y: str = "accuracy",
    depth: Depth = "full",
    at: ArrayLike | None = None,
    hold: bool = False,
    per_run: bool = False,
) -> pd.DataFrame:
    """A column `y` of `evaluations` against `round`, `time_s`, `energy_j` or `bits`, averaged over seeds.

    A run's value at x is that of its latest evaluation by then. A curve ends with its shortest run, so that
    every seed is in every mean; with `hold`, ended runs keep their last value. `at` names the x values.
    """
    if x not in AXES or y == x:
        raise InputError(f"a curve's x is one of {', '.join(AXES)}, and its y another column; got {x!r}")
    evaluations = _evaluations(trace, [x, y], depth)
    evaluations = evaluations[counted(trace)[evaluations["position"]]]
    point = group_numbers(trace.runs, point_keys(trace))[evaluations["position"]]
    parts = [
        _on_common_axis(rows, x, y, at, hold).assign(depth=level)
        for (_, level), rows in evaluations.groupby([point, "depth"])
    ]
    rows = pd.concat(parts) if parts else evaluations
    return present(trace, rows[["position", "depth", x, y]], per_run, ["depth", x])


def _on_common_axis(rows: pd.DataFrame, x: str, y: str, at: ArrayLike | None, hold: bool) -> pd.DataFrame:
    xs, ys, runs = rows[x].to_numpy(), rows[y].to_numpy(float), rows.groupby("position").indices
    ends = [xs[own[-1]] for own in runs.values()]
    if at is None:
        grid = np.unique(xs[xs <= (max(ends) if hold else min(ends))])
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


def _evaluations(trace: Trace, columns: Sequence[str], depth: Depth) -> pd.DataFrame:
    rows = located(trace, trace.evaluations, ["depth", *columns_of(trace.evaluations, columns)])
    if depth == "all" or rows.empty:
        return rows
    wanted = rows.groupby("position")["depth"].transform("max") if depth == "full" else depth
    chosen = rows[rows["depth"] == wanted]
    if chosen.empty:
        raise InputError(f"depth is 'full', 'all' or one of {rows['depth'].unique().tolist()}; got {depth!r}")
    return chosen
