"""Flower's published accuracy for FedAvg with LeNet on IID Fashion-MNIST. It needs torch."""

from importlib.util import find_spec

from study_output import panels, run_study, save, show

from simfl import InputError, analysis, plots
from simfl.trace.tables import Trace

PUBLISHED = 0.890


def report(study: Trace) -> None:
    show(f"After the last round; Flower has {PUBLISHED}", analysis.final_accuracy(study), ["runs"], ["accuracy"])
    print(f"Best round of each seed: {study.evaluations.groupby('run').accuracy.max().round(4).tolist()}")
    axes = panels(1, 1)
    ax = plots.curves(study, "round", ax=axes[0, 0])
    ax.axhline(PUBLISHED, color="grey", linewidth=0.8)
    ax.annotate("Flower", (1, PUBLISHED), xycoords=("axes fraction", "data"), ha="right", va="top", color="grey")
    ax.set_ylim(0.8, 0.92)
    save(axes, "flower")


def main() -> None:
    if not find_spec("torch"):
        raise InputError("this study needs torch: install simfl[torch]")
    report(run_study("flower"))


if __name__ == "__main__":
    main()
