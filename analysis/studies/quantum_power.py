"""The quantum paper's Table II: accuracy by depth under each split of the power."""

from study_output import panels, run_study, save, show

from simfl import analysis, plots


def main() -> None:
    study, keys, axes = run_study("quantum_power"), ["model.encoder", "variant", "depth"], panels(2, 2)
    show("Accuracy", analysis.final_accuracy(study), keys, ["accuracy"])
    rates = analysis.decoding_rates(analysis.select(study, {"model.encoder": "angle"}))
    show("Decoded", rates.round({"theory": 4}), ["variant", "layer", "theory"], ["rate"])
    for column, layers in enumerate((3, 2)):
        part = analysis.select(study, {"model.layers": layers})
        runs = analysis.final_accuracy(part, "full", per_run=True)
        gains = analysis.paired(runs, "accuracy", "variant", f"{layers}: paper's baseline")
        show("Full depth, less the paper's baseline", gains, keys, ["difference"])
        for row, encoder in enumerate(("angle", "amplitude")):
            table = analysis.final_accuracy(analysis.select(part, {"model.encoder": encoder}))
            plots.bars(table, "depth", "accuracy", axes[row, column])
            axes[row, column].set(title=f"{layers} layers, {encoder} encoder", ylim=(0, 0.8))
    save(axes, "quantum_power")


if __name__ == "__main__":
    main()
