"""Flower's published accuracy for FedAvg with LeNet on IID Fashion-MNIST. It needs torch."""

from importlib.util import find_spec

from study_output import run_study, show

from simfl import InputError, analysis


def main() -> None:
    if not find_spec("torch"):
        raise InputError("this study needs torch: install simfl[torch]")
    study = run_study("flower")
    by_round = study.evaluations.pivot(index="run", columns="round", values="accuracy")
    print(f"\nAccuracy by seed and round\n{by_round.iloc[:, 10::10].to_string()}")
    show("After the last round; Flower has 0.890", analysis.final_accuracy(study), ["depth"], ["accuracy"])


if __name__ == "__main__":
    main()
