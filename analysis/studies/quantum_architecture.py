"""The quantum paper's Fig. 6: its circuit against the Vanilla SQNN and Vanilla QFL, under each guess at the circuit."""

from quantum_shared import run_paper_study, show
from study_output import panels, save

from simfl import analysis, plots

MEASURES = {"accuracy": {}, "fidelity": {"scale": 1, "digits": 2}, "entropy_bits": {"scale": 1, "digits": 2}}


def main() -> None:
    study, keys = run_paper_study("quantum_architecture"), ["model.encoder", "variant", "depth"]
    for measure, style in MEASURES.items():
        runs = analysis.final_value(study, measure, per_run=True)
        show(f"Final {measure}", analysis.average(runs), measure, keys, **style)
        gains = analysis.paired(runs[runs["variant"] != "Vanilla QFL"], measure, "variant", "Vanilla SQNN")
        show("Less the Vanilla SQNN's", gains, "difference", keys, **style)
    whole = analysis.final_accuracy(study, "full", per_run=True)
    gains = analysis.paired(whole, "accuracy", "variant", "Vanilla QFL")
    show("Accuracy at full depth, less Vanilla QFL's", gains, "difference", ["variant", "model.encoder"])
    show("Runs that end trainable, in %", analysis.final_value(study, "trainable"), "trainable", keys, digits=0)

    axes = panels(2, 3)
    for row, encoder in zip(axes, ("angle", "amplitude"), strict=True):
        part = analysis.select(study, {"model.encoder": encoder})
        for ax, measure in zip(row, MEASURES, strict=True):
            plots.against(analysis.final_value(part, measure), "depth", measure, ax).set_title(f"{encoder} encoder")
            ax.get_legend().set_visible(ax is axes[0, 1])
    save(axes, "quantum_architecture")


if __name__ == "__main__":
    main()
