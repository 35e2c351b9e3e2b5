"""Real learning: the global model, and the arrays of the jobs in flight."""

import math
from itertools import accumulate, pairwise

import numpy as np

from simfl.data import load_federated_data
from simfl.data.dataset import FederatedData
from simfl.learning.compression import Context
from simfl.learning.interface import Arrival, Learner, Order, Trained
from simfl.learning.local import draw_batches, train_blended
from simfl.learning.merging import choose_rule
from simfl.learning.optimisers import choose_optimiser
from simfl.learning.uploading import Uploader
from simfl.models.choice import build_model
from simfl.models.interface import Client, Parameters
from simfl.randomness import generator
from simfl.scenario import Scenario
from simfl.scenario.draws import Draws
from simfl.workload import BITS_PER_VALUE, Workload


class Federation(Learner):
    """Shared arrays are never changed in place, so a download is a reference and not a copy."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._data = load_federated_data(
            scenario.data, Draws(scenario.seed, scenario.devices.count), scenario.devices.names
        )
        self._model = build_model(scenario, self._data.dataset)
        self._layers = tuple(slice(*ends) for ends in pairwise(accumulate(self._model.layer_sizes, initial=0)))
        self._uploader = Uploader(scenario, self._layers)
        self._optimiser = choose_optimiser(scenario.server)
        parameters = self._model.initial_parameters(generator(scenario.seed, "model"))
        self._merger = choose_rule(scenario.server).merger(scenario.server, self._layers, parameters)
        self._server: dict[str, np.ndarray] = {
            "model": parameters,
            "round_start": parameters,
            "moments": np.zeros((self._optimiser.moments, len(parameters)), parameters.dtype),
        }
        self._jobs: dict[int, dict[str, np.ndarray]] = {}
        self._memories: dict[int, dict[str, np.ndarray]] = {}
        # A user's compressor may keep state that no checkpoint can see.
        self.restorable = self._uploader.built_in
        super().__init__(
            Workload(
                layer_sizes=self._model.layer_sizes,
                layer_bits=self._uploader.expected_bits(),
                download_bits=BITS_PER_VALUE * len(parameters),
                operations_by_depth=self._model.operations_by_depth,
                depths=(depths := np.full(scenario.devices.count, len(self._layers))),
                qpu_s_per_sample=self._model.qpu_s_per_sample("sgd", depths),
                samples=np.diff(self._data.offsets).astype(float),
                class_counts=(counts := _class_counts(self._data)),
                heterogeneity=_heterogeneity(np.array(list(counts.values()))),
            )
        )

    def start(self, order: Order) -> None:
        super().start(order)
        self._jobs[order.update] = {
            name: self._server[name] for name in ("model", "last_change", "ideal") if name in self._server
        }

    def finish(self, update: int) -> Trained:
        _, device, job, round_, *_ = self._orders[update]
        scenario, held, uploader = self._scenario, self._jobs[update], self._uploader
        rng = generator(scenario.seed, "training", device, job)
        rows = self._data.rows[self._data.offsets[device] : self._data.offsets[device + 1]]
        batches = draw_batches(rows, scenario.training, rng)
        step = scenario.training.learning_rate / (1 + scenario.training.decay * (round_ - 1))
        change, client = held["model"].copy(), Client(device, len(self._layers), rng)
        if uploader.blend < 1 and "last_change" in held:
            fit = train_blended(self._model, change, batches, step, client, uploader.blend, held["last_change"])
        else:
            fit = self._model.train(change, batches, step, client)
        change -= held["model"]
        if not math.isfinite(fit.loss + change @ change):
            return Trained((0.0,) * len(self._layers), diverged=True)
        if uploader.ideal_reference:
            # Only its signs are used, so a sum serves as the mean.
            self._server["unmasked"] = self._server.get("unmasked", 0) + change
        reference = held.get("ideal" if uploader.ideal_reference else "last_change")
        memory = self._memories.setdefault(device, {})
        context = Context(scenario, device, job, round_, fit.loss, self._layers, reference, memory)
        values, layer_bits = uploader.upload(change, context)
        if values is not None:
            held["change"] = values
        return Trained(layer_bits, fit.loss, fit.accuracy)

    def receive(self, update: int, arrival: Arrival) -> None:
        super().receive(update, arrival)
        held = self._jobs.pop(update)
        self._merger.add(held["change"] if arrival.layers else None, held["model"], self._server["model"], arrival)

    def merge(self, server: int) -> float:
        model, optimiser = self._server["model"].copy(), self._optimiser
        for layer, change in self._merger.take():
            moments = self._server["moments"][:, layer]
            model[layer] += optimiser.learning_rate * optimiser.direction(
                change, moments, self._scenario.server.momentum
            )
        self._server["model"] = model
        return math.nan

    def end_round(self) -> None:
        server = self._server
        self._merger.end_round()
        # A round that changed nothing gives no direction, so the older one stays.
        if self._uploader.needs_reference and (change := server["model"] - server["round_start"]).any():
            server["last_change"] = _read_only(change)
        server["round_start"] = server["model"]
        if "unmasked" in server:
            server["ideal"] = server.pop("unmasked")

    def evaluate(self, round_: int) -> list[dict[str, float]]:
        rng, model = generator(self._scenario.seed, "evaluation", round_), self._model
        scores = model.evaluate(self._server["model"], rng, lambda call, tasks: [call(model, *task) for task in tasks])
        return [dict(zip(score._fields[:7], score, strict=False)) for score in scores]

    def final_arrays(self) -> dict[str, np.ndarray]:
        return {"parameters": self._server["model"]}

    def state(self) -> dict[str, np.ndarray]:
        state = self._server | {"sums": self._merger.sums, "weights": self._merger.weights}
        state["orders"] = np.array([order[:4] for order in self._orders.values()], int).reshape(-1, 4)
        for kind, owners in (("job", self._jobs), ("memory", self._memories)):
            for owner, arrays in owners.items():
                state |= {f"{kind}/{owner}/{name}": array for name, array in arrays.items()}
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._merger.sums, self._merger.weights = state.pop("sums"), state.pop("weights")
        self._orders = {row[0]: Order(*row) for row in state.pop("orders").tolist()}
        self._server, self._jobs, self._memories = {}, {}, {}
        for path, array in state.items():
            if "/" in path:
                kind, owner, name = path.split("/")
                (self._jobs if kind == "job" else self._memories).setdefault(int(owner), {})[name] = array
            else:
                self._server[path] = array


def _heterogeneity(counts: np.ndarray) -> np.ndarray:
    return np.abs(counts / counts.sum(axis=0) - counts.sum(axis=1, keepdims=True) / counts.sum()).sum(axis=0) / 2


def _read_only(array: Parameters) -> Parameters:
    array.flags.writeable = False
    return array


def _class_counts(data: FederatedData) -> dict[str, np.ndarray]:
    names, sizes = data.dataset.class_names, np.diff(data.offsets)
    cells = np.repeat(np.arange(len(sizes)), sizes) * len(names) + data.dataset.train.labels[data.rows]
    counts = np.bincount(cells, minlength=len(sizes) * len(names)).reshape(-1, len(names))
    return dict(zip(names, counts.T, strict=True))
