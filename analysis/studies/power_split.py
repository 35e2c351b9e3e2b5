"""The accuracy that each rule for the power split gives, against the best split on a grid."""

import warnings

import numpy as np
from quantum_shared import show

import simfl
from simfl import analysis

COMMON = {"base": "esqfl-tuned", "evaluate_every": 100, "model.entropy_samples": 0}
SWEEP = {"radio.snr_db": [0, 3, 6], "seed": list(range(10))}


def grid() -> list[list[float]]:
    """Give splits that favour the first layer ever less, with and without power for the later ones."""
    splits = []
    for second, third in [(0, 0), (0.3, 0), (0.8, 0), (0.5, 0.2), (0.8, 0.5)]:
        # At a threshold of 1, each share is its margin plus all the deeper shares.
        shares = np.array([1 + second + 2 * third, second + third, third])
        splits.append((shares / shares.sum()).round(6).tolist())
    return splits


def main() -> None:
    variants = {str(split): {"radio.power_split": split} for split in ["progressive", "optimal", *grid()]}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*can hardly ever be decoded")  # The links are weak on purpose.
        study = simfl.sweep(COMMON | {"variants": variants, "sweep": SWEEP}, out="traces/power_split")
    runs, keys = analysis.final_accuracy(study, "full", per_run=True), ["variant", "radio.snr_db"]
    show("Accuracy at full depth", analysis.average(runs), "accuracy", keys)
    show("Less that of `progressive`", analysis.paired(runs, "accuracy", "variant", "progressive"), "difference", keys)


if __name__ == "__main__":
    main()
