"""The search for the steps in quantum_tuned.toml: the same for each model, on validation data."""

from study_output import show

import simfl
from simfl import analysis

SEARCH = {
    "evaluate_every": 100,
    "data": {"evaluate_on": "validation"},
    "sweep": {"training.learning_rate": [0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 1.0, 2.0], "seed": [1000, 1001, 1002, 1003]},
    "variants": {
        "tuned": {"base": "esqfl-tuned"},
        "paper": {"base": "esqfl"},
        "paper, amplitude": {"base": "esqfl", "model.encoder": "amplitude"},
    },
}


def main() -> None:
    runs = analysis.final_accuracy(simfl.sweep(SEARCH, out="traces/quantum_tuning"), per_run=True)
    keys = ["variant", "training.learning_rate"]
    # All depths count alike.
    runs = runs.groupby([*keys, "seed"], as_index=False, observed=True)["accuracy"].mean()
    table = analysis.average(runs, "accuracy", by=keys).sort_values(["variant", "accuracy"], ascending=False)
    show("Accuracy, averaged over depths", table, keys, ["accuracy"])


if __name__ == "__main__":
    main()
