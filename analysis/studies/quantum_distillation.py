"""The quantum paper's Figs. 7 and 8: IPFD against IPKD, and the weight of the fidelity."""

from quantum_shared import run_paper_study, show
from study_output import panels, save

from simfl import analysis, plots

WEIGHT, POINT = "model.fidelity_weight", ["model.encoder", "data.alpha"]


def compare_methods() -> None:
    study, keys = run_paper_study("quantum_distillation"), [*POINT, "variant", "depth"]
    accuracy = analysis.final_accuracy(study, per_run=True)
    show("Accuracy less IPKD's", analysis.paired(accuracy, "accuracy", "variant", "IPKD"), "difference", keys)
    shallow = study.evaluations.query("depth < 3")
    for number in (0, 100):
        table = analysis.average(shallow[shallow["round"] == number], "distillation_loss", by=keys)
        show(f"After round {number}", table, "distillation_loss", keys, scale=1, digits=2)
    late = shallow.query("round > 50").groupby([*keys, "seed"], observed=True)["distillation_loss"]
    jitter = late.agg(lambda values: values.diff().abs().mean()).rename("change").reset_index()
    changes = analysis.average(jitter, "change", by=keys)
    show("From round to round, after 50", changes, "change", keys, scale=1, digits=4)

    axes = panels(2, 2)
    for row, alpha in zip(axes, (0.1, 10.0), strict=True):
        for ax, variant in zip(row, ("IPFD", "IPKD"), strict=True):
            part = analysis.select(study, {"data.alpha": alpha, "variant": variant, "model.encoder": "angle"})
            for depth in (1, 2):
                plots.curves(part, "round", "distillation_loss", depth, label=f"depth {depth}", ax=ax)
            ax.set_title(f"{variant}, α = {alpha:g}")
            ax.get_legend().set_title(None)
    save(axes, "quantum_distillation")


def compare_weights() -> None:
    study, keys = run_paper_study("quantum_weight"), [*POINT, WEIGHT]
    runs = analysis.final_accuracy(study, "full", per_run=True)
    show("Full depth", analysis.average(runs), "accuracy", keys)
    show("Less λ = 0", analysis.paired(runs, "accuracy", WEIGHT, 0.0), "difference", keys)

    axes = panels(1, 2)
    for ax, encoder in zip(axes.flat, ("angle", "amplitude"), strict=True):
        table = analysis.final_accuracy(analysis.select(study, {"model.encoder": encoder}), "full")
        plots.against(table, WEIGHT, "accuracy", ax).set_title(f"{encoder} encoder")
        ax.set_xscale("symlog", linthresh=0.001)
        ax.set(xlim=(-0.0003, 1.5), xlabel="Fidelity weight λ")
    save(axes, "quantum_weight")


def main() -> None:
    compare_methods()
    compare_weights()


if __name__ == "__main__":
    main()
