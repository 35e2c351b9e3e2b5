import copy
import subprocess
import sys

import numpy as np
import pytest

from simfl.errors import InputError
from simfl.models.interface import Batches, Client

torch = pytest.importorskip("torch")
nn, rng = torch.nn, np.random.default_rng

BATCHES = Batches(np.arange(40), np.array([0, 16, 32, 40]))


def client(depth=1, seed=0):
    return Client(0, depth, rng(seed))


def tensors(model, shape=(5,)):
    samples = model.dataset.train
    return torch.tensor(samples.features).view(-1, *shape), torch.tensor(samples.labels)


def flat(*parts):
    return torch.cat([part.detach().reshape(-1) for part in parts]).numpy()


class Noisy(nn.Sequential):
    def __init__(self):
        super().__init__(nn.LazyLinear(8), nn.BatchNorm1d(8, momentum=None), nn.Dropout(), nn.Linear(8, 3))


class Exits(nn.Module):
    """Its layers are declared out of order, and one BatchNorm has no parameters."""

    def __init__(self):
        super().__init__()
        self.late = nn.Linear(6, 3)
        self.second = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6, affine=False), nn.ReLU(inplace=True))
        self.first = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Tanh())
        self.early = nn.Linear(4, 3)

    def forward(self, features):
        hidden = self.first(features)
        late = self.late(self.second(hidden))
        return self.early(hidden), late

    def vector(self):
        one, two = self.first[1], self.second[1]
        shallow = [*self.first.parameters(), *self.early.parameters(), one.running_mean, one.running_var]
        return flat(*shallow, *self.late.parameters(), *self.second.parameters(), two.running_mean, two.running_var)


def descend(module, features, labels, loss_of):
    optimizer = torch.optim.SGD(module.parameters(), lr=0.2)
    for batch, wanted in zip(features.split(16), labels.split(16), strict=True):
        optimizer.zero_grad()
        loss_of(module(batch), wanted).backward()
        optimizer.step()


def test_training_matches_a_plain_loop_and_leaves_the_module_alone(bind):
    module = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3))
    before, reference = copy.deepcopy(module.state_dict()), copy.deepcopy(module)
    model = bind(module)
    parameters = model.initial_parameters(rng(0))
    model.train(parameters, BATCHES, 0.2, client())

    features, labels = tensors(model)
    descend(reference, features, labels, nn.functional.cross_entropy)
    state = flat(*reference.parameters(), reference[1].running_mean, reference[1].running_var)
    np.testing.assert_allclose(parameters, state, atol=1e-6)
    assert model.statistics.tolist() == [False] * (len(state) - 16) + [True] * 16
    logits, [score] = reference.eval()(features), model.evaluate(parameters, rng(0), None)
    assert score.loss == pytest.approx(nn.functional.cross_entropy(logits, labels).item(), rel=1e-5)
    assert score.predictions.tolist() == logits.argmax(dim=1).tolist()
    torch.testing.assert_close(model.export(parameters, 1)(features), logits)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("soft", [0.0, 0.7])
def test_early_exits_match_a_plain_loop(bind, soft):
    def loss_of(exits, labels):
        early, late = exits
        taught = -(late.detach().softmax(1) * early.log_softmax(1)).sum(1).mean()
        own = nn.functional.cross_entropy(early, labels)
        return (nn.functional.cross_entropy(late, labels) + soft * taught + (1 - soft) * own) / 2

    module = Exits()
    model = bind(module, soft_targets=soft)
    parameters = model.initial_parameters(rng(0))
    model.train(parameters, BATCHES, 0.2, client(2))
    descend(module, *tensors(model), loss_of)
    assert model.layer_sizes == (24 + 8 + 15 + 8, 21 + 30 + 12)
    assert model.operations_by_depth == (4 * 20 + 6 * 12, 4 * 20 + 6 * (12 + 24 + 18))
    np.testing.assert_allclose(parameters, module.vector(), atol=1e-6)
    for score, logits in zip(model.evaluate(parameters, rng(0), None), module.eval()(tensors(model)[0]), strict=True):
        assert score.predictions.tolist() == logits.argmax(dim=1).tolist()


def test_a_shallow_device_trains_its_own_exit_and_touches_nothing_deeper(bind):
    module = Exits()
    model = bind(module, soft_targets=1.0)
    start = model.initial_parameters(rng(0))
    parameters, size = start.copy(), model.layer_sizes[0]
    model.train(parameters, BATCHES, 0.2, client(1))
    descend(module, *tensors(model), lambda exits, labels: nn.functional.cross_entropy(exits[0], labels))
    np.testing.assert_allclose(parameters[:size], module.vector()[:size], atol=1e-6)
    np.testing.assert_array_equal(parameters[size:], start[size:])


@pytest.mark.parametrize("depth", [1, 2])
def test_fused_training_equals_steps_along_the_gradient(bind, depth):
    model = bind(Exits, soft_targets=0.5)
    fused = model.initial_parameters(rng(0))
    plain, losses = fused.copy(), []
    fit = model.train(fused, BATCHES, 0.2, client(depth))
    for rows in np.split(BATCHES.rows, BATCHES.bounds[1:-1]):
        slope = model.gradient(plain, rows, client(depth))
        assert model.loss(plain, rows, client(depth)) == pytest.approx(slope.fit)
        assert not slope.gradient[model.statistics].any()
        plain -= 0.2 * slope.gradient
        plain[model.statistics] = slope.statistics
        losses.append(slope.fit.loss)
    np.testing.assert_allclose(plain, fused, atol=1e-6)
    assert fit.loss == pytest.approx(np.average(losses, weights=[16, 16, 8]))


def test_results_depend_on_the_vector_and_the_generator_alone(bind):
    state, model = torch.get_rng_state(), bind(Noisy)

    def trained(start_seed, seed):
        parameters = bind(lambda: Noisy()).initial_parameters(rng(start_seed))
        model.train(parameters, BATCHES, 0.1, client(seed=seed))
        return parameters.tolist()

    first = trained(0, 0)
    assert first != trained(0, 1)
    assert first != trained(1, 0)
    assert first == trained(0, 0)
    assert torch.equal(state, torch.get_rng_state())


def test_frozen_weights_and_constant_buffers_are_not_sent(bind):
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = nn.Linear(5, 4).requires_grad_(False), nn.Linear(4, 3)
            self.unused = nn.Parameter(torch.ones(2))
            self.register_buffer("offset", torch.ones(5))

        def forward(self, features):
            return self.head(self.body(features.sub_(self.offset)))

    model = bind(Head)
    features, parameters = model.dataset.train.features.copy(), model.initial_parameters(rng(0))
    model.train(parameters, BATCHES, 0.1, client())
    logits = model.logits(parameters, model.dataset.train.features, 1)
    assert model.layer_sizes == (2 + 15,)
    assert parameters[:2].tolist() == [1, 1]
    np.testing.assert_array_equal(model.dataset.train.features, features)
    np.testing.assert_allclose(bind(Head).export(parameters, 1)(torch.tensor(features)).detach(), logits)


def test_a_last_batch_of_one_joins_the_one_before_only_where_it_must(bind):
    def trained(module, bounds):
        model = bind(module)
        parameters = model.initial_parameters(rng(0))
        model.train(parameters, Batches(np.arange(bounds[-1]), np.array(bounds)), 0.1, client())
        return parameters.tolist()

    plain = nn.Linear(5, 3)
    assert trained(Noisy, [0, 16, 17, 33, 34]) == trained(Noisy, [0, 17, 34])
    assert trained(plain, [0, 16, 17]) != trained(plain, [0, 17])
    with pytest.raises(InputError, match=r"training\.batch_size"):
        trained(Noisy, [0, 1, 2])


def test_one_logit_for_two_classes_is_binary_cross_entropy(bind):
    module = nn.Linear(5, 1)
    model = bind(module, classes=2)
    features, labels = tensors(model)
    wanted = nn.functional.binary_cross_entropy_with_logits(module(features)[:, 0], labels.float())
    assert model.loss(model.initial_parameters(rng(0)), np.arange(40), client()).loss == pytest.approx(wanted.item())


def test_torch_is_imported_only_by_its_users_and_a_run_leaves_its_threads_as_they_were():
    code = """
import sys, threading, simfl
keys = {"rounds": 1, "cpu.policy": "max", "model.kind": "logistic"}
simfl.run("default", keys)
assert "torch" not in sys.modules
import torch
torch.set_num_threads(3)
def settings():
    found = [torch.__config__.parallel_info()]
    thread = threading.Thread(target=lambda: found.append(torch.get_num_threads()))
    thread.start(), thread.join()
    return found
class Watched(torch.nn.Linear):
    def forward(self, features):
        assert torch.get_num_threads() == 1
        return super().forward(features)
from simfl.runner import assembly
assembly._thread_pools.cache_clear()
before = settings()
simfl.run("default", keys | {"model.kind": Watched(16, 4)})
assert settings() == before and before[1] == 3
"""
    subprocess.run([sys.executable, "-c", code], check=True)
