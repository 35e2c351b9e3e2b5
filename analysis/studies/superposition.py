"""When does superposition coding pay? It meets two rivals at equal airtime and power, over SNR and fleets.

Every method first picks its best model and depth for each cell of the map, on validation data and other seeds.
"""

import warnings
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from quantum_shared import show
from study_output import panels, save

import simfl
from simfl import analysis
from simfl.trace.tables import Trace

Keys = dict[str, Any]

SNRS_DB = [-4, 2, 8]
FLEETS = {"equal": (0, 1.0), "±6 dB": (6, 1.0), "±12 dB": (12, 1.0), "±12 dB, α = 0.1": (12, 0.1)}
"""How far the ten devices' mean SNRs reach to either side of the middle, and the Dirichlet α of their classes."""

BITS_PER_HERTZ, SHARE_HZ, BITS_PER_WEIGHT = 3, 3750, 32
TUNING_SEEDS, SEEDS = [1000, 1001], list(range(10))
COMMON = {
    "rounds": 30,
    "evaluate_every": 30,
    "training.schedule": "cosine",
    "cpu.policy": "max",
    "radio.allocation": "equal",
}
SUPERPOSED, WHOLE, OWN_DEPTH = "superposition", "one size, whole", "own depth, whole"
CELL = ["fleet", "snr_db"]


class Family(NamedTuple):
    """Models of one kind. The last nested one is the largest, and `weights` counts its weights up to each depth."""

    keys: Keys
    plain: dict[str, Keys]
    nested: dict[str, Keys]
    weights: list[int]


def network(units: int, soft_targets: float | None = None) -> Keys:
    nesting = {} if soft_targets is None else {"model.widths": [0.5, 1], "model.soft_targets": soft_targets}
    return {"model.hidden": [units, units]} | nesting


FAMILIES = {
    "Circuits": Family(
        {"training.epochs": 2, "training.learning_rate": 0.4, "model.entropy_samples": 0},
        # A nested circuit adds up three depths' losses, which triples its first layer's step. Rivals may do so too.
        {
            f"{12 * layers} weights{name}": {"model.layers": layers, "model.slimmable": False} | step
            for layers in (1, 2, 3)
            for name, step in {"": {}, ", triple step": {"training.learning_rate": 1.2}}.items()
        },
        {f"{12 * layers} weights": {"model.layers": layers} for layers in (2, 3)},
        [12, 24, 36],
    ),
    "SlimFL": Family(
        {
            "model.kind": "mlp",
            "data.classes": "none",
            "data.scaling": "standard",
            "training.epochs": 1,
            "training.learning_rate": 0.5,
        },
        {f"{units} units": network(units) for units in (8, 16, 32)},
        {"16 units": network(16, 0), "32 units, distilled": network(32, 1), "32 units": network(32, 0)},
        [714, 1930],
    ),
}


def own_depths(weights: list[int], snrs_db: np.ndarray) -> list[int]:
    """Give each device the depth that delivers the most layers in the mean, if sent as one block."""
    thresholds = 2 ** (BITS_PER_HERTZ * np.array(weights) / weights[-1]) - 1
    log_layers = np.log(np.arange(1, len(weights) + 1)) - thresholds / 10 ** (snrs_db[:, None] / 10)
    return (1 + log_layers.argmax(axis=1)).tolist()


def candidates(family: Family) -> pd.DataFrame:
    """List each method's models in each cell of the map, with the keys that run them."""
    rows, (largest_name, largest) = [], list(family.nested.items())[-1]
    for (fleet, (spread_db, alpha)), snr_db in product(FLEETS.items(), SNRS_DB):
        snrs_db = snr_db + np.linspace(-spread_db, spread_db, 10)
        own = {largest_name: largest | {"devices.depth": own_depths(family.weights, snrs_db)}}
        for method, models in {SUPERPOSED: family.nested, WHOLE: family.plain, OWN_DEPTH: own}.items():
            coding = "superposition" if method == SUPERPOSED else "single"
            for model, keys in models.items():
                keys = keys | {"radio.snr_db": snrs_db.round(3).tolist(), "data.alpha": alpha, "radio.coding": coding}
                rows.append((f"{fleet}, {snr_db} dB, {method}, {model}", fleet, snr_db, method, model, keys))
    return pd.DataFrame(rows, columns=["variant", *CELL, "method", "model", "keys"])


def run(family: Family, chosen: pd.DataFrame, seeds: list[int], part: str) -> Trace:
    airtime_s = BITS_PER_WEIGHT * family.weights[-1] / (BITS_PER_HERTZ * SHARE_HZ)
    study = COMMON | family.keys | {"radio.airtime_s": airtime_s, "data.evaluate_on": part}
    variants = dict(zip(chosen["variant"], chosen["keys"], strict=True))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*can hardly ever be decoded")  # The map goes there on purpose.
        return simfl.sweep(study | {"variants": variants, "sweep": {"seed": seeds}}, out="traces/superposition")


def compare(name: str, family: Family) -> pd.DataFrame:
    """Print a family's tables, and give superposition's lead over each rival in each cell."""
    tried = candidates(family)
    scores = analysis.final_accuracy(run(family, tried, TUNING_SEEDS, "validation"))[["variant", "depth", "accuracy"]]
    tried = tried.merge(scores)
    best = tried.loc[tried.groupby([*CELL, "method"], sort=False)["accuracy"].idxmax()].drop(columns="accuracy")
    print(f"\n{name}: what each method chose")
    choices = best.assign(choice=best["model"] + ", depth " + best["depth"].astype(str))
    print(choices.pivot_table("choice", ["method", "fleet"], "snr_db", "first", sort=False).to_string())

    study = run(family, best, SEEDS, "test")
    uploads = study.spans.query("activity == 'upload'").groupby("run")["energy_j"].sum()
    print(f"A run spends {uploads.min():.2f} to {uploads.max():.2f} J on sending")
    runs = best.merge(analysis.final_accuracy(study, per_run=True)[["variant", "depth", "seed", "accuracy"]])
    keys = ["method", *CELL]
    show(f"{name}: accuracy", analysis.average(runs, "accuracy", by=keys), "accuracy", keys)

    ours = runs.loc[runs["method"] == SUPERPOSED, [*CELL, "seed", "accuracy"]].rename(columns={"accuracy": "ours"})
    pairs = runs[runs["method"] != SUPERPOSED].merge(ours).eval("lead = ours - accuracy")
    leads = analysis.average(pairs, "lead", by=keys)
    show(f"{name}: superposition's lead over each rival", leads, "lead", keys)
    by_seed = pairs.groupby(["method", "fleet", "seed"], sort=False, as_index=False)["lead"].mean()
    overall = analysis.average(by_seed, "lead", by=["method", "fleet"])
    show(f"{name}: the same, averaged over the SNRs", overall, "lead", ["method", "fleet"])
    return leads


def draw(leads: pd.DataFrame, ax: Any) -> None:
    """Colour each cell by the lead. A lead whose interval excludes zero is in bold."""
    grid = 100 * leads.pivot_table("lead", "fleet", "snr_db", sort=False)
    ax.imshow(grid, cmap="RdBu", vmin=-15, vmax=15, aspect="auto")
    for row in leads.itertuples():
        look = {"weight": "bold" if row.lead_low * row.lead_high > 0 else "normal", "ha": "center", "va": "center"}
        text = f"{100 * row.lead:+.1f}\n±{100 * (row.lead_high - row.lead):.1f}"
        place = SNRS_DB.index(row.snr_db), list(FLEETS).index(row.fleet)
        ax.text(*place, text, color="white" if abs(row.lead) > 0.09 else "black", **look)
    ax.set_xticks(range(len(SNRS_DB)), SNRS_DB)
    ax.set_yticks(range(len(FLEETS)), [fleet.replace(", ", ",\n") for fleet in FLEETS])
    ax.set(xlabel="Middle SNR of the fleet (dB)", ylabel="Spread of the fleet")


def main() -> None:
    axes = panels(2, 2)
    for row, (name, family) in zip(axes, FAMILIES.items(), strict=True):
        leads = compare(name, family)
        for ax, rival in zip(row, (WHOLE, OWN_DEPTH), strict=True):
            draw(leads[leads["method"] == rival], ax)
            ax.set_title(f"{name}: points gained over “{rival}”", fontsize=10)
    save(axes, "superposition")


if __name__ == "__main__":
    main()
