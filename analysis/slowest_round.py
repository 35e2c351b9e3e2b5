"""Why did the slowest round take so long? Lists its jobs, and draws its timeline above its band.

python analysis/slowest_round.py [RUN_FOLDER [PICTURE.png]]
"""

import sys
from pathlib import Path

from matplotlib import pyplot

import simfl
from simfl import plots


def main(folder: Path, picture: str | None = None) -> None:
    trace = simfl.load(folder)
    rounds = trace.updates.groupby("round").agg(start_s=("start_s", "min"), end_s=("end_s", "max"))
    slowest = (rounds["end_s"] - rounds["start_s"]).idxmax()
    jobs = trace.updates[trace.updates["round"] == slowest]
    print(f"Round {slowest}")
    print(jobs[["device", "frequency_hz", "compute_s", "snr_db", "latency_s", "outcome"]].to_string(index=False))

    figure, (above, below) = pyplot.subplots(2, figsize=(10, 7), height_ratios=(3, 2), layout="constrained")
    window = tuple(rounds.loc[slowest])
    plots.timeline(trace, window, ax=above)
    plots.band_shares(trace, window, ax=below)
    if picture:
        plots.save(figure, picture)
    else:
        pyplot.show()


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "traces/sample-v1"), *sys.argv[2:])
