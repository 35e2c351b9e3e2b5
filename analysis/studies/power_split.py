"""The accuracy that each rule for the power split gives, against the best split on a grid."""

import numpy as np

import simfl
from simfl import analysis

SNRS_DB = [0, 3, 6]
SEEDS = [0, 1]


def grid() -> list[list[float]]:
    """Give splits that favour the first layer ever less, with and without power for the later ones."""
    splits = []
    for second, third in [(0, 0), (0.3, 0), (0.8, 0), (0.5, 0.2), (0.8, 0.5)]:
        # At a threshold of 1, each share is its margin plus all the deeper shares.
        shares = np.array([1 + second + 2 * third, second + third, third])
        splits.append((shares / shares.sum()).round(6).tolist())
    return splits


def accuracy(snr_db: float, split: str | list[float]) -> float:
    """Give the final accuracy at full depth, in the mean over the seeds."""
    keys = {"radio.snr_db": snr_db, "radio.power_split": split, "server.normalise": "received", "evaluate_every": 100}
    finals = [analysis.final_accuracy(simfl.run("esqfl-tuned", keys | {"seed": seed})) for seed in SEEDS]
    return np.mean([final.accuracy.iloc[-1] for final in finals])


def main() -> None:
    print("| Mean SNR | `progressive` | `optimal` | Best on the grid |\n|---|---|---|---|")
    for snr_db in SNRS_DB:
        best = max(accuracy(snr_db, split) for split in grid())
        row = [accuracy(snr_db, "progressive"), accuracy(snr_db, "optimal"), best]
        print(f"| {snr_db} dB | " + " | ".join(f"{value:.1%}" for value in row) + " |", flush=True)


if __name__ == "__main__":
    main()
