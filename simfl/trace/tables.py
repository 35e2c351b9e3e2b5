"""A run or a sweep as DataFrames."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    """The tables of one run, or of all runs of a sweep stacked.

    In a sweep every table starts with the column `run`, followed by the swept keys, which `keys` lists
    (`variant` and `seed` among them where the study has them). A single run's tables have neither.
    """

    spans: pd.DataFrame
    updates: pd.DataFrame
    evaluations: pd.DataFrame
    merges: pd.DataFrame
    devices: pd.DataFrame
    absences: pd.DataFrame
    runs: pd.DataFrame
    """One row per run: `status` (complete, incomplete, or in a sweep failed), `reason` (why it ended),
    `rounds` (ended), `time_s`, `energy_j`, `bits`, and every scenario key that holds one number or name,
    by its dotted name. The scenario's own `rounds` is `planned_rounds`."""

    keys: tuple[str, ...] = ()
    info: dict[str, Any] = field(default_factory=dict)
    """A run's `run.json`, with `name`, `scenario`, `notices` and `versions`; a sweep's `sweep.json`."""

    parameters: NDArray[np.floating] | None = None
    """The final model of a single complete run."""

    @property
    def complete(self) -> bool:
        """Whether every run reached its end."""
        return bool((self.runs["status"] == "complete").all())

    def __repr__(self) -> str:
        state = "complete" if self.complete else "INCOMPLETE"
        return f"<Trace {self.info.get('name', '')!r}, {state}: {len(self.runs)} run(s), {len(self.updates)} updates>"
