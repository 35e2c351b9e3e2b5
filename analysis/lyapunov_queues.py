"""Sweep the Lyapunov planner's V, and draw its queues beside the energy of the device that spends most."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import simfl

study = simfl.sweep(Path(__file__).parents[1] / "models" / "lyapunov.toml")
queues, spending = Figure(figsize=(9.6, 3.3), layout="constrained").subplots(1, 2)
simfl.plots.curves(study, x="round", y="queue_j", ax=queues)

for v, updates in study.updates.groupby("server.planner.v"):
    spent_j = updates.pivot_table("energy_j", "round", "device", "sum", fill_value=0).cumsum()
    most_j = spent_j.max(axis=1) / spent_j.index
    spending.semilogy(most_j, label=f"V = {v}")
    print(f"V = {v}: the hungriest device spent {1e3 * most_j.iloc[-1]:.3f} mJ a round")
spending.axhline(study.runs["server.planner.budget_j"][0], color="black", linestyle=":", label="budget")
spending.set(xlabel="Round", ylabel="Most energy a round so far (J)")
spending.legend()
simfl.plots.save(queues, sys.argv[1] if len(sys.argv) > 1 else "lyapunov.png", dpi=100)
