"""Accuracy by depth of the `default` preset."""

from study_output import show

import simfl
from simfl import analysis


def main() -> None:
    study = simfl.sweep({"sweep": {"seed": list(range(9200, 9230))}}, out="traces/quantum_default")
    final = analysis.final_accuracy(study)
    show("Accuracy", final, ["depth"], ["accuracy"])
    print(f"The worst seed ends at {final.query('depth == 3').accuracy.min():.1%} at full depth.")


if __name__ == "__main__":
    main()
