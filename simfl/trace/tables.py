"""A run or a sweep as DataFrames."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


class _Table:
    """A field that takes a DataFrame, or a function that loads one when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, trace: object, table: pd.DataFrame | Callable[[], pd.DataFrame]) -> None:
        vars(trace)[self._name] = table

    def __get__(self, trace: object, owner: type) -> pd.DataFrame:
        if trace is None:
            raise AttributeError(self._name)  # Tells dataclass that the field has no default.
        if callable(table := vars(trace)[self._name]):
            table = vars(trace)[self._name] = table()
        return table


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    """The tables of one run, or of all runs of a sweep stacked.

    In a sweep every table starts with the column `run`, followed by the swept keys, which `keys` lists
    (`variant` and `seed` among them where the study has them). A single run's tables have neither.
    """

    spans: _Table = _Table()
    updates: _Table = _Table()
    evaluations: _Table = _Table()
    merges: _Table = _Table()
    devices: _Table = _Table()
    absences: _Table = _Table()
    logs: _Table = _Table()
    runs: _Table = _Table()
    """One row per run: `status` (complete, incomplete, or in a sweep failed), `ending` and `reason` (why it ended),
    `rounds` (ended), `time_s`, `energy_j`, `bits`, `drop_cost`, and every scenario key that holds one number or name,
    by its dotted name. The scenario's own `rounds` is `planned_rounds`."""

    keys: tuple[str, ...] = ()
    info: dict[str, Any] = field(default_factory=dict)
    """A run's `run.json`, with `name`, `scenario`, `notices` and `versions`; a sweep's `sweep.json`."""

    parameters: NDArray[np.floating] | None = None
    """The final model of a single complete run."""

    fitted: dict[str, np.ndarray] = field(default_factory=dict)
    """What that run fitted to its training data, such as the scaling of the features."""

    @property
    def complete(self) -> bool:
        """Whether every run reached its end."""
        return bool((self.runs["status"] == "complete").all())

    def __repr__(self) -> str:
        state = "complete" if self.complete else "INCOMPLETE"
        return f"<Trace {self.info.get('name', '')!r}, {state}: {len(self.runs)} run(s)>"
