"""DDPG against fixed frequency rules, where there is no formula for the optimum."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from hindsight import hindsight_bound
from study_output import STUDIES, panels, save, show

import simfl
from simfl import analysis, plots

TUNING_SEEDS, REPORTED_SEEDS = range(1000, 1008), range(20)
DDPG = {"seed": 1000, "steps": 15_000, "updates_per_step": 1, "batch_size": 256, "hidden": [64, 64]}
DDPG |= {"critic_learning_rate": 0.005, "noise": 0.2}


@dataclass(frozen=True)
class Paced:
    """A rule made for this scenario: aim to finish at `finish_s`, but spend no more than a share of the battery."""

    finish_s: float
    share: float

    def __call__(self, cohort: simfl.Cohort) -> Any:
        budget_j = self.share * cohort.battery_j / (cohort.scenario.rounds - cohort.round + 1)
        affordable_hz = np.sqrt(budget_j / (cohort.capacitance * cohort.cycles))
        wanted_hz = np.minimum(cohort.cycles / self.finish_s, affordable_hz)
        return np.clip(wanted_hz, cohort.min_frequency_hz, cohort.max_frequency_hz)


def compare(name: str, variants: dict[str, dict[str, Any]], seeds: range) -> simfl.Trace:
    study = {"base": STUDIES / "batteries.toml", "sweep": {"seed": seeds}, "variants": variants}
    return simfl.sweep(study, out=f"traces/batteries-{name}")


def best_of(name: str, variants: dict[str, dict[str, Any]]) -> dict[str, Any]:
    costs = analysis.cost(compare(name, variants, TUNING_SEEDS))
    best = costs.variant[costs.cost.idxmin()]
    print(f"Best {name} rule on the tuning seeds: {best}")
    return variants[best]


def show_bounds(runs: pd.DataFrame) -> None:
    """Print the two bounds with hindsight, and the part of each run's cost that lies above them."""
    scenarios = [simfl.read_scenario(STUDIES / "batteries.toml", {"seed": seed}) for seed in runs.seed]
    for known, knows_cycles in (("fades", False), ("fades and cycles", True)):
        bounds = np.array([hindsight_bound(scenario, knows_cycles=knows_cycles) for scenario in scenarios])
        table = runs.assign(bound=bounds, left=1 - bounds / runs.cost)
        for value in ("bound", "left"):
            show(f"With hindsight of the {known}", analysis.average(table, value, ["variant"]), ["variant"], [value])


def main() -> None:
    constants = {
        f"{megahertz} MHz": {"cpu": {"policy": "constant", "frequency_hz": megahertz * 1e6}}
        for megahertz in range(650, 1100, 100)
    }
    paces = {
        f"{finish_s} s, share {share}": {"cpu.policy": Paced(finish_s, share)}
        for finish_s in (1.1, 1.2, 1.3)
        for share in (0.7, 0.8, 0.9)
    }
    agent = simfl.train_policy(STUDIES / "batteries.toml", {"ddpg": DDPG})
    variants = {"DDPG": {"cpu.policy": agent}, "paced": best_of("paced", paces)}
    variants |= {"constant": best_of("constant", constants)}
    variants |= {rule: {"cpu.policy": rule} for rule in ("optimal", "random", "max", "greedy")}
    study = compare("reported", variants, REPORTED_SEEDS)

    show("Cost of a run", analysis.cost(study), ["variant"], ["cost"])
    for rule in ("paced", "constant", "optimal"):
        paired = analysis.paired(analysis.cost(study, per_run=True), "cost", "variant", rule)
        print(f"\nDDPG against {rule}\n{paired[paired.variant == 'DDPG'].to_string(index=False)}")
    show_bounds(analysis.cost(study, per_run=True).query("variant == 'DDPG'"))
    axes = panels(1, 2)
    plots.bars(analysis.cost(study), "variant", "cost", ax=axes[0, 0])
    plots.learning_curve(agent.learning_curve, ax=axes[0, 1])
    save(axes, "battery_policies")
