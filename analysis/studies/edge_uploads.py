"""The edge paper's Fig. 4: the sign mask against FedAvg, eSGD and CMFL."""

from study_output import panels, run_study, save, show

from simfl import analysis, plots

SCHEMES = {"weighted": "Scheme I: with replacement", "uniform": "Scheme II: without"}


def main() -> None:
    study, keys = run_study("edge_uploads"), ["variant", "server.sampling"]
    accuracy = analysis.final_accuracy(study, last=5, per_run=True)
    show("Rounds 84 to 100", analysis.average(accuracy), keys, ["accuracy"])
    show("Less FedAvg's", analysis.paired(accuracy, "accuracy", "variant", "FedAvg"), keys, ["difference"])
    by_scheme = analysis.paired(accuracy, "accuracy", "server.sampling", "weighted")
    show("Less scheme I's", by_scheme, keys, ["difference"])
    show("In 100 rounds", analysis.totals(study), keys, ["bits"])
    show("To 75%", analysis.to_target(study, 0.75), [*keys, "reached"], ["round", "bits"])

    axes = panels(2, 2)
    for row, (scheme, title) in zip(axes, SCHEMES.items(), strict=True):
        for ax, x in zip(row, ("round", "bits"), strict=True):
            plots.curves(analysis.select(study, {"server.sampling": scheme}), x, ax=ax).set_title(title)
    save(axes, "edge_uploads")


if __name__ == "__main__":
    main()
