"""The quantum paper's Figs. 3 and 5: eSQFL and Vanilla QFL by the spread of classes."""

from quantum_shared import run_paper_study, show
from study_output import panels, save

from simfl import analysis, plots

ALPHAS, ENCODERS = (0.1, 1.0, 10.0), ("angle", "amplitude")


def main() -> None:
    study, keys = run_paper_study("quantum_classes"), ["model.encoder", "variant", "data.alpha"]
    runs = analysis.final_accuracy(study, "full", per_run=True)
    show("Accuracy at full depth", analysis.average(runs), "accuracy", keys)
    show("Less that at α = 0.1", analysis.paired(runs, "accuracy", "data.alpha", 0.1), "difference", keys)
    show("Less Vanilla QFL's", analysis.paired(runs, "accuracy", "variant", "Vanilla QFL"), "difference", keys)

    mixes, histories = panels(1, 3), panels(2, 3)
    for column, alpha in enumerate(ALPHAS):
        of_alpha = analysis.select(study, {"data.alpha": alpha})
        plots.class_mix(of_alpha, ax=mixes[0, column]).set_title(f"α = {alpha:g}")
        for row, (encoder, ax) in enumerate(zip(ENCODERS, histories[:, column], strict=True)):
            for variant in ("eSQFL", "Vanilla QFL"):
                part = analysis.select(of_alpha, {"model.encoder": encoder, "variant": variant})
                plots.curves(part, "round", label=variant, ax=ax)
            ax.set(title=f"α = {alpha:g}, {encoder} encoder", ylim=(0.15, 0.85))
            ax.get_legend().set_visible(row == column == 0)
    save(mixes, "quantum_classes")
    save(histories, "quantum_alpha")


if __name__ == "__main__":
    main()
