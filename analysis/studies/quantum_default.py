"""Accuracy by depth of the `default` preset."""

from study_output import show

import simfl
from simfl import analysis


def main() -> None:
    study = simfl.sweep({"sweep": {"seed": list(range(10))}}, out="traces/quantum_default")
    show("Accuracy", analysis.final_accuracy(study), ["depth"], ["accuracy"])


if __name__ == "__main__":
    main()
