"""The quantum paper's Fig. 6: accuracy, fidelity and entanglement of the eSQNN and the Vanilla SQNN."""

from study_output import panels, run_study, save, show

from simfl import analysis, plots

MEASURES = ("accuracy", "fidelity", "entropy_bits")


def main() -> None:
    study, keys = run_study("quantum_architecture"), ["model.encoder", "variant", "depth"]
    for measure in (*MEASURES, "trainable"):
        runs = analysis.final_value(study, measure, per_run=True)
        show(f"Final {measure}", analysis.average(runs), keys, [measure])
        show("Less the Vanilla SQNN's", analysis.paired(runs, measure, "variant", "Vanilla SQNN"), keys, ["difference"])

    axes = panels(2, 3)
    for row, encoder in zip(axes, ("angle", "amplitude"), strict=True):
        part = analysis.select(study, {"model.encoder": encoder})
        for ax, measure in zip(row, MEASURES, strict=True):
            plots.against(analysis.final_value(part, measure), "depth", measure, ax).set_title(f"{encoder} encoder")
    save(axes, "quantum_architecture")


if __name__ == "__main__":
    main()
