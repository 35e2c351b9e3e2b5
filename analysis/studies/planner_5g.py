"""The thrifty planner against every baseline at its own best setting, on the `5g` preset with batteries."""

import itertools
from typing import Any

import numpy as np
from study_output import STUDIES, panels, save, show

import simfl
from simfl import analysis, plots

TARGET, TUNING_SEEDS, REPORTED_SEEDS = 0.7, [100, 101], range(10, 20)
RULES = ["uniform", "round-robin", "proportional-fair", "best-channel", "power-of-choice", "fedcs", "oort"]
BASELINES = {rule: {"server.sampling": rule} for rule in RULES} | {"matching": {"server.planner": "matching"}}
THRIFTY = STUDIES.parents[1] / "models" / "thrifty.py"

Keys = dict[str, Any]


def grid(fixed: Keys, axes: dict[str, list[Any]]) -> dict[str, Keys]:
    """Give every combination of the axes' values, by a name that lists them."""
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return {", ".join(f"{key.split('.')[-1]} {value}" for key, value in p.items()): fixed | p for p in points}


def compare(name: str, variants: dict[str, Keys], seeds: Any, data: str) -> simfl.Trace:
    study = {"base": STUDIES / "planner_5g.toml", "data.evaluate_on": data, "sweep": {"seed": seeds}}
    return simfl.sweep(study | {"variants": variants}, out=f"traces/planner_5g-{name}")


def best_of(name: str, variants: dict[str, Keys]) -> tuple[float, Keys]:
    """Find the setting with the least time × energy on validation data. If none arrives, take the most accurate."""
    study = compare(name, variants, TUNING_SEEDS, "validation")
    runs = analysis.to_target(study, TARGET, per_run=True)
    products = np.exp(np.log(runs.time_s * runs.energy_j).groupby(runs.variant, observed=True).mean())
    accuracy = analysis.final_accuracy(study).set_index("variant").accuracy
    best = products.idxmin() if products.min() < np.inf else accuracy.idxmax()
    print(f"{name}: {best} ({products[best]:.3g} J·s on the tuning seeds)", flush=True)
    return products[best], variants[best]


def main() -> None:
    usual = {"training.steps": [2, 4, 8], "upload.bits": [2, 3], "cpu.policy": ["max", "greedy"]}
    tuned = {
        name: best_of(name, grid(keys | {"upload.compressor": "quantise"}, usual)) for name, keys in BASELINES.items()
    }
    # The planner may use fewer devices than the cohort has places, so the best two baselines may too.
    further = {"server.cohort": [2, 3, 5], "training.steps": [1, 2, 4], "upload.bits": [2, 3]}
    for leader in sorted(tuned, key=lambda name: tuned[name][0])[:2]:
        tuned[f"{leader}, fewer devices"] = best_of(f"{leader}-fewer", grid(tuned[leader][1], further))
    own: dict[str, list[Any]] = {"round_s": [0.07, 0.1, 0.15], "devices": [2, 3, 5], "bits": [2, 3]}
    own = {f"server.planner.{argument}": values for argument, values in own.items()}
    tuned["thrifty"] = best_of("thrifty", grid({"server.planner": f"{THRIFTY}:Thrifty"}, own))

    study = compare("reported", {name: keys for name, (_, keys) in tuned.items()}, REPORTED_SEEDS, "test")
    arrivals, ratios = analysis.to_target(study, TARGET), analysis.target_ratios(study, TARGET, "thrifty")
    show("To the target", arrivals, ["variant", "reached"], ["time_s", "energy_j"])
    show("Over the thrifty planner's", ratios, ["variant", "bound"], ["time_energy_ratio"])
    axes = panels(1, 2)
    plots.bars(arrivals, "variant", "time_s", ax=axes[0, 0])
    plots.bars(arrivals, "variant", "energy_j", ax=axes[0, 1])
    save(axes, "planner_5g")
