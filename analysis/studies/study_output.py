"""What the studies share: where they are, how an interval is printed, and a grid of panels."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import simfl
from simfl import plots
from simfl.trace.tables import Trace

STUDIES = Path(__file__).resolve().parent


def run_study(name: str) -> Trace:
    return simfl.sweep(STUDIES / f"{name}.toml")


def show(title: str, table: pd.DataFrame, keys: list[str], values: list[str]) -> None:
    """Print each of the values with its 95% interval."""
    shown = table[keys].copy()
    for name in values:
        ends = table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        shown[name] = [f"{mean:.4g} ({low:.4g} to {high:.4g})" for mean, low, high in ends]
    print(f"\n{title}\n{shown.to_string(index=False)}", flush=True)


def panels(rows: int, columns: int) -> Any:
    figure = Figure(figsize=(4.8 * columns, 3.3 * rows), layout="constrained")
    return figure.subplots(rows, columns, squeeze=False)


def save(axes: Any, name: str) -> None:
    plots.save(axes.flat[0], STUDIES.parents[1] / f"docs/figures/{name}.png", force=True, dpi=100)
