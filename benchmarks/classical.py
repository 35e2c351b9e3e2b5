"""The 784-200-200-10 MLP on MNIST against a bare PyTorch loop and pfl-research, in float32 on one thread.

Needs torch and MNIST. pfl-research (`pip install pfl`) is timed if it is installed.
"""

import contextlib
import io
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn.functional import cross_entropy

import simfl
from simfl.data import load_federated_data
from simfl.data.dataset import Dataset, FederatedData, Samples
from simfl.models.dense import DenseNetwork
from simfl.models.interface import Batches
from simfl.scenario import read_scenario
from simfl.scenario.draws import Draws

HIDDEN, STEP, STEPS, ROUNDS, COHORT, BATCH = [200, 200], 0.1, 300, 10, 10, 10
FEDAVG = {
    "rounds": ROUNDS,
    "data": {"source": "mnist", "partition": "iid", "samples_per_device": "none"},
    "model": {"kind": "mlp", "hidden": HIDDEN},
    "training": {"learning_rate": STEP, "decay": 0, "batch_size": BATCH, "epochs": 1},
    "devices": {"count": 100},
    "cpu": {"policy": "optimal"},
    "radio": {"coding": "single", "fading": "none"},
    "server": {"aggregation": "sync", "cohort": COHORT},
}
# The fused optimiser is PyTorch's fastest on a CPU.
fused_sgd = partial(torch.optim.SGD, fused=True)


class Network(torch.nn.Sequential):
    """The same network from the same kind of start. `loss` and `metrics` are what pfl asks for."""

    def __init__(self, dataset: Dataset) -> None:
        start = torch.from_numpy(DenseNetwork(dataset, HIDDEN).initial_parameters(np.random.default_rng(0)))
        layers = []
        for inputs, outputs in pairwise([784, *HIDDEN, 10]):
            linear = torch.nn.Linear(inputs, outputs)
            weights, linear.bias.data, start = start.tensor_split([inputs * outputs, (inputs + 1) * outputs])
            linear.weight.data = weights.view(inputs, outputs).T.contiguous()
            layers += [linear, torch.nn.ReLU(inplace=True)]
        super().__init__(*layers[:-1])

    def loss(self, features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return cross_entropy(self(features), labels)

    @torch.no_grad()
    def metrics(self, features: torch.Tensor, labels: torch.Tensor) -> dict[str, Any]:
        return {}

    @torch.inference_mode()
    def test_loss(self, test: list[torch.Tensor]) -> float:
        return self.loss(*test).item()

    def descend(self, optimizer: Any, samples: list[torch.Tensor], batch: int) -> None:
        for features, labels in zip(*(part.split(batch) for part in samples), strict=True):
            optimizer.zero_grad()
            self.loss(features, labels).backward()
            optimizer.step()


def tensors(samples: Samples, rows: Any = slice(None)) -> list[torch.Tensor]:
    return [torch.tensor(samples.features[rows]), torch.tensor(samples.labels[rows])]


def race(runners: list[Callable[[], float]], repeats: int, tolerance: float) -> list[float]:
    """The best time of each runner, taking turns. All must end at the same loss."""
    times = np.zeros((repeats, len(runners)))
    for repeat in range(repeats):
        losses = []
        for place, runner in enumerate(runners):
            start = time.perf_counter()
            losses.append(runner())
            times[repeat, place] = time.perf_counter() - start
        np.testing.assert_allclose(losses, losses[0], rtol=tolerance)
    return times.min(axis=0).tolist()


def training_times(dataset: Dataset, batch: int) -> list[float]:
    """Seconds for the same steps on the same batches. PyTorch gets its samples gathered beforehand."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(dataset.train.labels))[: STEPS * batch]
    few = Samples(dataset.held_out.features[:200], dataset.held_out.labels[:200])
    model = DenseNetwork(Dataset(dataset.train, few, dataset.class_names), HIDDEN)
    samples, test = tensors(dataset.train, rows), tensors(few)

    def ours() -> float:
        parameters = model.initial_parameters(np.random.default_rng(0))
        model.train(parameters, Batches(rows, np.arange(STEPS + 1) * batch), 0.01, rng)
        return model.evaluate(parameters, rng)[0].loss

    def theirs() -> float:
        network = Network(dataset)
        network.descend(fused_sgd(network.parameters(), lr=0.01), samples, batch)
        return network.test_loss(test)

    return race([ours, theirs], repeats=5, tolerance=0.005)


def torch_fedavg(dataset: Dataset, devices: list[list[torch.Tensor]], test: list[torch.Tensor]) -> float:
    rng, network = np.random.default_rng(0), Network(dataset)
    optimizer = fused_sgd(network.parameters(), lr=STEP)
    weights = [parameter.data for parameter in network.parameters()]
    loss = network.test_loss(test)
    for _ in range(ROUNDS):
        start, mean = [part.clone() for part in weights], [torch.zeros_like(part) for part in weights]
        for device in rng.choice(len(devices), COHORT, replace=False):
            order = torch.from_numpy(rng.permutation(len(devices[device][1])))
            torch._foreach_copy_(weights, start)
            network.descend(optimizer, [part[order] for part in devices[device]], BATCH)
            torch._foreach_add_(mean, weights, alpha=1 / COHORT)
        torch._foreach_copy_(weights, mean)
        loss = network.test_loss(test)
    return loss


def pfl_fedavg(dataset: Dataset, devices: list[list[torch.Tensor]], test: list[torch.Tensor]) -> float:
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data import FederatedDataset, get_user_sampler
    from pfl.hyperparam import NNTrainHyperParams
    from pfl.metrics import Metrics
    from pfl.model.pytorch import PyTorchModel

    np.random.seed(0)
    network = Network(dataset)
    losses = [network.test_loss(test)]

    class Evaluation(TrainingProcessCallback):
        def after_central_iteration(self, *args: Any, **keywords: Any) -> tuple[bool, Any]:
            losses.append(network.test_loss(test))
            return False, Metrics()

    users = FederatedDataset.from_slices(
        dict(enumerate(devices)), get_user_sampler("random", list(range(len(devices))))
    )
    with contextlib.redirect_stdout(io.StringIO()):
        FederatedAveraging().run(
            NNAlgorithmParams(ROUNDS, evaluation_frequency=ROUNDS, train_cohort_size=COHORT, val_cohort_size=0),
            SimulatedBackend(users, users),
            PyTorchModel(network, fused_sgd, fused_sgd(network.parameters(), lr=1.0)),
            NNTrainHyperParams(local_num_epochs=1, local_learning_rate=STEP, local_batch_size=BATCH),
            callbacks=[Evaluation()],
        )
    return losses[-1]


def fedavg_times(data: FederatedData) -> dict[str, float]:
    """Seconds for a whole run with an evaluation each round, once MNIST is in memory. Cohorts differ."""
    devices = [tensors(data.dataset.train, rows) for rows in np.split(data.rows, data.offsets[1:-1])]
    inputs = data.dataset, devices, tensors(data.dataset.held_out)
    runners = {
        "simfl": lambda: float(simfl.run(FEDAVG).evaluations["loss"].iloc[-1]),
        "PyTorch loop": partial(torch_fedavg, *inputs),
    }
    if find_spec("pfl"):
        runners["pfl-research"] = partial(pfl_fedavg, *inputs)
    return dict(zip(runners, race(list(runners.values()), repeats=3, tolerance=0.1), strict=True))


def main() -> None:
    torch.set_num_threads(1)
    scenario = read_scenario(FEDAVG)
    data = load_federated_data(scenario.data, Draws(scenario.seed, scenario.devices.count))
    print("| Work | Peer | simfl | Peer's time | Times as fast |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for batch in (10, 30, 128):
            ours, theirs = (1e6 * seconds / STEPS for seconds in training_times(data.dataset, batch))
            work = f"MLP step, batch {batch}"
            print(f"| {work} | PyTorch loop | {ours:.0f} µs | {theirs:.0f} µs | {theirs / ours:.2f} |")
        times = fedavg_times(data)
    ours = times.pop("simfl")
    for peer, theirs in times.items():
        print(f"| FedAvg, {ROUNDS} rounds | {peer} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
