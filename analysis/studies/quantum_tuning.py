"""The settings of `esqfl-tuned` and of its rivals: each model gets the same eight trials, on validation data."""

from itertools import product
from typing import Any

from study_output import STUDIES

import simfl
from simfl import analysis

Keys = dict[str, Any]

SEEDS = list(range(2000, 2010))
COMMON = {"base": "esqfl-tuned", "evaluate_every": 100}
CIRCUIT = {"model.entropy_samples": 0}
RIVAL = CIRCUIT | {"model.initial_angle": 0.1}
LOGISTIC = {"model.kind": "logistic", "radio.coding": "single"}
MODELS = {
    "searched wiring": CIRCUIT,
    "mesh": RIVAL | {"model.layout": "mesh"},
    "RY and CZ": RIVAL | {"model.kind": f"{STUDIES / 'quantum_plain_layer.py'}:layer"},
    "Vanilla QFL": RIVAL | {"model.kind": "qnn", "radio.coding": "single"},
    "searched wiring, sent whole": CIRCUIT | {"model.slimmable": False, "radio.coding": "single"},
    "logistic, 36 weights": LOGISTIC | {"data.components": 8},
    "logistic, 68 weights": LOGISTIC,
}
COSINE = {"training.schedule": "cosine"}
PLAIN = {"training.epochs": 3, "server.optimizer": "sgd", "server.learning_rate": 1}
MOMENTUM = COSINE | {"training.learning_rate": 0.03, "server.optimizer": "momentum"}
STEPS = {
    "step 0.04": PLAIN | {"training.schedule": "inverse", "training.learning_rate": 0.04},
    "cosine from 0.2": PLAIN | COSINE | {"training.learning_rate": 0.2},
    "momentum, 3 epochs": MOMENTUM | {"training.epochs": 3, "server.learning_rate": 0.5},
    "momentum, 2 epochs": MOMENTUM | {"training.epochs": 2, "server.learning_rate": 1},
}
CIRCUIT_INPUTS = {
    "offset 0.07, scale 10": {"model.input_offset": 0.07, "model.logit_scale": 10},
    "offset 0.05, scale 16": {"model.input_offset": 0.05, "model.logit_scale": 16},
}
LOGISTIC_INPUTS = {f"{scaling} scaling": {"data.scaling": scaling} for scaling in ("minmax", "standard")}


def trials(model: str) -> dict[str, Keys]:
    inputs = LOGISTIC_INPUTS if model.startswith("logistic") else CIRCUIT_INPUTS
    return {
        f"{model}: {one}, {step}": MODELS[model] | inputs[one] | STEPS[step] for one, step in product(inputs, STEPS)
    }


def main() -> None:
    """Print every trial, and name each model's best by its mean accuracy over depths and seeds."""
    variants = {name: keys for model in MODELS for name, keys in trials(model).items()}
    search = COMMON | {"data.evaluate_on": "validation", "variants": variants, "sweep": {"seed": SEEDS}}
    table = analysis.final_accuracy(simfl.sweep(search, out="traces/quantum_tuning"))
    by_depth = 100 * table.pivot_table("accuracy", "variant", "depth", sort=False, observed=True)
    best = {model: by_depth.loc[list(trials(model))].mean(axis=1).idxmax() for model in MODELS}
    print(by_depth.round(1).fillna("").to_string(), "\nThe best:", *best.values(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
