"""Whether each built-in way to train, compress and merge learns at its defaults."""

from study_output import run_study, show

from simfl import analysis


def main() -> None:
    accuracy = analysis.final_accuracy(run_study("learning_defaults"), "full", last=3, per_run=True)
    show("Rounds 80 to 100", analysis.average(accuracy), ["variant"], ["accuracy"])
    show(
        "Less plain sync's", analysis.paired(accuracy, "accuracy", "variant", "plain sync"), ["variant"], ["difference"]
    )


if __name__ == "__main__":
    main()
