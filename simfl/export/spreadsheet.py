"""Every table as CSV."""

from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from simfl.io.outputs import check_free, writing
from simfl.trace.columns import TABLES
from simfl.trace.tables import Trace

# What a spreadsheet would run as a formula: all that starts like one, except a plain number.
_FORMULA = r"^(?![+-]?[\d.]+(?:[eE][+-]?\d+)?\Z)(?=\s*[=+\-@]|[\t\r])"


def write_csv(trace: Trace, folder: str | PathLike[str], force: bool = False) -> list[Path]:
    """Write `runs.csv`, `spans.csv` and the other tables. Text that looks like a formula gets a leading '."""
    paths = {name: Path(folder) / f"{name}.csv" for name in ("runs", *TABLES)}
    check_free(paths.values(), force)
    for name, path in paths.items():
        table = getattr(trace, name)
        texts = table.select_dtypes(exclude=["number", "bool"])
        safe = table.assign(**{column: _as_text(texts[column]) for column in texts})
        with writing(path, force) as draft:
            csv.write_csv(pa.Table.from_pandas(safe, preserve_index=False), draft)
    return list(paths.values())


def _as_text(column: pd.Series) -> pd.arrays.ArrowExtensionArray:
    codes, values = pd.factorize(column)
    texts = pd.Series([str(value) for value in values], dtype=object).str.replace(_FORMULA, "'", regex=True)
    return pd.arrays.ArrowExtensionArray(pa.array(texts, pa.string()).take(pa.array(codes, mask=codes < 0)))
