"""Sweep the Lyapunov planner's V, and draw its queues beside the energy of the device that spends most."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import simfl

study = simfl.sweep(Path(__file__).parents[1] / "models" / "lyapunov.toml")
queues, spending = Figure(figsize=(9.6, 3.3), layout="constrained").subplots(1, 2)
simfl.plots.curves(study, x="round", y="queue_j", ax=queues)

for line, (v, updates) in zip(queues.lines, study.updates.groupby("server.planner.v"), strict=True):
    spent_j = updates.pivot_table("energy_j", "round", "device", "sum", fill_value=0).cumsum()
    most_j = spent_j.max(axis=1) / spent_j.index
    round_s = updates["end_s"].max() / len(spent_j)
    line.set(label=f"V = {v:g}: {round_s:.3f} s a round", marker="")
    spending.loglog(1e3 * most_j, color=line.get_color(), linestyle=line.get_linestyle())
    print(f"V = {v:g}: {round_s:.3f} s a round, in which the hungriest device spent {1e3 * most_j.iloc[-1]:.3f} mJ")
queues.set_ylabel("Queue, mean over devices (J)")
queues.legend(frameon=False, loc="center right", bbox_to_anchor=(1, 0.62))
spending.axhline(1e3 * study.runs["server.planner.budget_j"][0], color="black", linestyle=":", label="budget")
spending.set(xlabel="Round", ylabel="Hungriest device so far (mJ a round)")
spending.spines[["top", "right"]].set_visible(False)
spending.legend(frameon=False)
simfl.plots.save(queues, sys.argv[1] if len(sys.argv) > 1 else "lyapunov.png", dpi=100)
