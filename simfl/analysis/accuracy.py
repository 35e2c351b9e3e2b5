"""The accuracy of the final model: by depth, by class and by device."""

import pandas as pd

from simfl.analysis.progress import final_value
from simfl.analysis.runs import as_measure, located, states
from simfl.analysis.series import Depth, evaluations_at
from simfl.errors import InputError
from simfl.trace.columns import CLASS_ACCURACY
from simfl.trace.tables import Trace

_CLASS_PREFIX = CLASS_ACCURACY.format(name="")


def final_accuracy(trace: Trace, depth: Depth = "all", last: int = 1, per_run: bool = False) -> pd.DataFrame:
    """Give `accuracy` by `depth` at the end, or over the `last` evaluations. Only complete runs have one."""
    return final_value(trace, "accuracy", depth, last, per_run)


def class_accuracy(trace: Trace, per_run: bool = False) -> pd.DataFrame:
    """Give the final `accuracy` on the held-out samples of each `class`, at full depth."""
    columns = class_columns(trace)
    if not columns:
        raise InputError("no run recorded its accuracy by class")
    last = evaluations_at(trace, columns, "full").drop_duplicates("position", keep="last")
    rows = last.melt("position", columns, "class", "accuracy").dropna()
    rows["class"] = rows["class"].str.removeprefix(_CLASS_PREFIX)
    return as_measure(trace, rows, per_run, ["class"], valid=states(trace) == "complete")


def device_accuracy(trace: Trace, per_run: bool = False) -> pd.DataFrame:
    """Give the final model's `accuracy` for each `device`."""
    if not has_device_accuracy(trace):
        raise InputError("no run recorded its accuracy by device")
    rows = located(trace, trace.devices, ["device", "accuracy"])
    return as_measure(trace, rows, per_run, ["device"], valid=states(trace) == "complete")


def class_columns(trace: Trace) -> list[str]:
    """Give the columns of `evaluations` that hold the accuracy of one class each."""
    return [name for name in trace.evaluations if name.startswith(_CLASS_PREFIX)]


def has_device_accuracy(trace: Trace) -> bool:
    """Tell whether any run scored its final model for each device."""
    return "accuracy" in trace.devices and bool(trace.devices["accuracy"].notna().any())
