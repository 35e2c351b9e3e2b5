"""The edge paper's Fig. 5: the size of the cohort, and DDPG against other frequency policies."""

from study_output import panels, run_study, save, show

from simfl import analysis, plots


def main() -> None:
    sizes = run_study("edge_cohort")
    for value in ("accuracy", "loss"):
        table = analysis.final_value(sizes, value, last=5)
        show("Rounds 84 to 100", table, ["variant", "server.cohort"], [value])

    study, keys = run_study("edge_frequencies"), ["cpu.objective", "cpu.policy"]
    costs = analysis.cost(study, per_run=True)
    show("Cost over the optimum's", analysis.paired(costs, "cost", "cpu.policy", "optimal"), keys, ["ratio"])
    totals = analysis.totals(study)
    show("In 20 rounds", totals, keys, ["time_s", "energy_j"])
    # How long the fastest device of a cohort has finished computing before the slowest.
    times = study.updates.groupby([*keys, "seed", "dispatch"], observed=True, sort=False)["compute_s"]
    gaps = (times.max() - times.min()).groupby([*keys, "seed"], observed=True, sort=False).mean()
    gaps = analysis.average(gaps.reset_index(name="gap_s"), "gap_s", keys)
    show("Slowest less fastest", gaps, keys, ["gap_s"])

    axes = panels(2, 2)
    plots.against(analysis.final_accuracy(sizes, last=5), "server.cohort", "accuracy", ax=axes[0, 0])
    plots.bars(gaps, "cpu.policy", "gap_s", ax=axes[0, 1]).set_ylabel("Spread of compute times (s)")
    plots.bars(totals, "cpu.policy", "time_s", ax=axes[1, 0])
    plots.bars(totals, "cpu.policy", "energy_j", ax=axes[1, 1])
    for ax in axes.flat[1:]:
        ax.legend(loc="upper right" if ax is axes[1, 1] else "upper left", fontsize=8, frameon=False)
    save(axes, "edge_frequencies")


if __name__ == "__main__":
    main()
