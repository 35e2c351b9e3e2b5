"""`esqfl-tuned` against the paper's model with its step tuned, and without each of its changes."""

from study_output import panels, run_study, save, show

from simfl import analysis, plots

COMPARED = ["tuned", "paper, amplitude, best step", "paper, best step", "paper"]


def main() -> None:
    study, keys = run_study("quantum_tuned"), ["variant", "depth"]
    runs = analysis.final_accuracy(study, per_run=True)
    show("Accuracy", analysis.average(runs), keys, ["accuracy"])
    show("Less the tuned preset's", analysis.paired(runs, "accuracy", "variant", "tuned"), keys, ["difference"])

    axes = panels(1, 3)
    for depth, ax in enumerate(axes.flat, 1):
        plots.curves(analysis.select(study, {"variant": COMPARED}), "round", depth=depth, ax=ax)
        ax.set(title=f"Depth {depth}", ylim=(0.15, 0.95))
        ax.get_legend().set(title=None, visible=depth == 1)
    save(axes, "quantum_tuned")


if __name__ == "__main__":
    main()
