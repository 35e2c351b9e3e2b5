"""McMahan et al.'s rounds to 97% for the MLP under FedAvg, with the step tuned on validation data."""

import tomllib

from study_output import STUDIES, panels, run_study, save, show

import simfl
from simfl import analysis, plots


def main() -> None:
    content = tomllib.loads((STUDIES / "mcmahan.toml").read_text(encoding="utf-8"))
    grid = {"training.learning_rate": [0.05, 0.1, 0.2, 0.3, 0.4], "seed": [1000, 1001]}
    target = content["stop_accuracy"]
    tuning = simfl.sweep(content | {"sweep": grid}, {"data.evaluate_on": "validation"}, out="traces/mcmahan_tuning")
    print(analysis.to_target(tuning, target)[["training.learning_rate", "reached", "round"]].to_string(index=False))

    study = run_study("mcmahan")
    show("On the test set", analysis.to_target(study, target), ["reached"], ["round"])
    axes = panels(1, 1)
    plots.curves(study, "round", ax=axes[0, 0]).set_ylim(0.85, 0.98)
    save(axes, "mcmahan")


if __name__ == "__main__":
    main()
