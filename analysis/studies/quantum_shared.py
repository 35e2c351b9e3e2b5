"""What the quantum studies share: one folder of runs, and how a mean is printed."""

import pandas as pd
from study_output import STUDIES

import simfl
from simfl.trace.tables import Trace


def run_paper_study(name: str) -> Trace:
    """Run a study of the `esqfl` preset. They use one folder, so a run that several need is done once."""
    return simfl.sweep(STUDIES / f"{name}.toml", out="traces/quantum_paper")


def show(title: str, table: pd.DataFrame, value: str, keys: list[str], scale: float = 100, digits: int = 1) -> None:
    """Print "mean ± half of its 95% interval (deviation over seeds)", with a column for each value of the last key."""
    numbers = scale * table[[value, f"{value}_high", f"{value}_std"]].to_numpy(float)
    cells = [f"{mean:.{digits}f} ± {high - mean:.{digits}f} ({spread:.{digits}f})" for mean, high, spread in numbers]
    grid = table[keys].astype(str).assign(cell=cells).pivot_table("cell", keys[:-1], keys[-1], "first", sort=False)
    print(f"\n{title}\n{grid.fillna('').to_string()}", flush=True)
