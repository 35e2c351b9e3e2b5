"""The edge paper's Fig. 6: mixing on arrival against a shared band and turn-taking."""

from study_output import panels, run_study, save, show

from simfl import analysis, plots

SYNCHRONOUS = ["sync, shared band", "sync, in turn"]


def main() -> None:
    study = run_study("edge_scheduling")
    show("Rounds 82 to 100", analysis.final_accuracy(study, last=10), ["variant"], ["accuracy"])
    show("To 85%", analysis.to_target(study, 0.85), ["variant", "reached"], ["round", "time_s"])
    totals = analysis.totals(study)
    show("In 100 rounds", totals, ["variant"], ["time_s", "energy_j"])

    axes = panels(1, 3)
    schemes = {"variant": [*SYNCHRONOUS, "α = 0.3"]}
    mixings = {"variant": sorted(set(study.runs["variant"]) - set(SYNCHRONOUS))}
    plots.curves(analysis.select(study, schemes), "time_s", ax=axes[0, 0])
    plots.curves(analysis.select(study, mixings), "round", ax=axes[0, 1])
    plots.bars(analysis.totals(analysis.select(study, schemes)), "variant", "time_s", ax=axes[0, 2])
    save(axes, "edge_scheduling")


if __name__ == "__main__":
    main()
