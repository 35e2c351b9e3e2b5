"""Accuracy by depth of the `default` preset, on 30 seeds that it was not tuned on."""

from quantum_shared import show

import simfl
from simfl import analysis

# In synchronous rounds the CPU policy does not change what is learnt, and this one needs no training for each seed.
STUDY = {"cpu.policy": "optimal", "evaluate_every": 100, "sweep": {"seed": list(range(52_000, 52_030))}}


def main() -> None:
    runs = analysis.final_accuracy(simfl.sweep(STUDY, out="traces/quantum_default"), per_run=True)
    show("Accuracy", analysis.average(runs).assign(preset="default"), "accuracy", ["preset", "depth"])
    print(f"\nThe worst and the best seed\n{(100 * runs.groupby('depth')['accuracy'].agg(['min', 'max'])).round(1)}")
    deepest = runs.loc[runs["depth"] == runs["depth"].max(), "accuracy"]
    print(f"At full depth, {(deepest >= 0.8).sum()} of {len(deepest)} seeds reach 80%")


if __name__ == "__main__":
    main()
