"""The README's timeline: the first rounds of the `default` preset."""

from pathlib import Path

import simfl
from simfl import analysis, plots

FIGURES = Path(__file__).resolve().parents[2] / "docs/figures"


def main() -> None:
    trace = simfl.run("default")
    print(analysis.summary(trace))
    plots.save(plots.timeline(trace), FIGURES / "timeline.png", force=True, dpi=130)


if __name__ == "__main__":
    main()
