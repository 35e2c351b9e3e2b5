"""`semi-async-tuned` against the edge paper's method and FedAvg, and what each of its parts gives."""

from study_output import panels, run_study, save, show

from simfl import analysis, plots

PRICES = ["time_s", "energy_j"]


def main() -> None:
    show("Plateau", analysis.final_accuracy(run_study("edge_plateau"), last=10), ["variant"], ["accuracy"])
    studies = run_study("edge_tuned"), run_study("edge_ablation")
    [target] = studies[0].runs["stop_accuracy"].unique()
    for study in studies:
        table = analysis.to_target(study, target)
        show(f"To {target:.1%}", table, ["variant", "reached"], ["round", *PRICES])
        per_run = analysis.to_target(study, target, per_run=True)
        # A run that never arrives counts at what it has spent, so its ratio is a lower bound.
        for price in PRICES:
            ratios = analysis.paired(per_run, f"{price}_at_least", "variant", "tuned")
            show(f"{price} over the tuned preset's", ratios, ["variant"], ["ratio"])
    show("At the end", analysis.final_accuracy(studies[0], last=10), ["variant"], ["accuracy"])

    axes, ablation = panels(2, 2), analysis.to_target(studies[1], target)
    for column, price in enumerate(PRICES):
        ax = plots.curves(studies[0], price, hold=True, ax=axes[0, column])
        ax.set(xscale="log", xlim=(0.2, None), ylim=(0.55, 0.92))
        ax.axhline(target, color="grey", linewidth=0.8)
        plots.against(ablation, "variant", price, ax=axes[1, column]).set_yscale("log")
    axes[0, 0].get_legend().remove()
    axes[0, 1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
    save(axes, "edge_tuned")


if __name__ == "__main__":
    main()
