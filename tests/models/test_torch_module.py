import copy
import subprocess
import sys

import numpy as np
import pytest

from simfl.data.dataset import Dataset, Samples
from simfl.errors import InputError
from simfl.models.choice import build_model
from simfl.models.interface import Batches
from simfl.models.torch_module import TorchModel, is_torch_module
from simfl.scenario import read_scenario

torch = pytest.importorskip("torch")
nn, rng = torch.nn, np.random.default_rng

SAMPLES = Samples(rng(0).random((40, 5), dtype=np.float32), np.arange(40) % 3)
DATASET = Dataset(SAMPLES, SAMPLES, ("a", "b", "c"))
BATCHES = Batches(np.arange(40), np.array([0, 16, 32, 40]))


class Noisy(nn.Sequential):
    def __init__(self):
        super().__init__(nn.LazyLinear(8), nn.BatchNorm1d(8, momentum=None), nn.Dropout(), nn.Linear(8, 3))


def test_training_matches_a_plain_loop_and_leaves_the_module_alone():
    module = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3))
    before, reference = copy.deepcopy(module.state_dict()), copy.deepcopy(module)
    model = TorchModel(DATASET, module)
    parameters = model.initial_parameters(rng(0))
    model.train(parameters, BATCHES, 0.2, rng(0))

    features, labels = torch.tensor(SAMPLES.features), torch.tensor(SAMPLES.labels)
    optimizer = torch.optim.SGD(reference.parameters(), lr=0.2)
    for batch, wanted in zip(features.split(16), labels.split(16), strict=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(reference(batch), wanted).backward()
        optimizer.step()
    state = [*reference.parameters(), reference[1].running_mean, reference[1].running_var]
    np.testing.assert_allclose(parameters, nn.utils.parameters_to_vector(state).detach(), atol=1e-6)
    loss = nn.functional.cross_entropy(reference.eval()(features), labels).item()
    assert model.evaluate(parameters, rng(0))[0].loss == pytest.approx(loss, rel=1e-5)
    assert model.operations_per_sample == 4 * 5 * 8 + 6 * 8 * 3
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_results_depend_on_the_vector_and_the_generator_alone():
    state = torch.get_rng_state()
    model = TorchModel(DATASET, Noisy)

    def trained(start_seed, seed, model=model):
        parameters = TorchModel(DATASET, Noisy).initial_parameters(rng(start_seed))
        model.train(parameters, BATCHES, 0.1, rng(seed))
        return parameters.tolist()

    first = trained(0, 0)
    assert first != trained(0, 1)
    assert first != trained(1, 0)
    assert first == trained(0, 0)
    assert torch.equal(state, torch.get_rng_state())


def test_frozen_weights_and_constant_buffers_are_not_sent():
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = nn.Linear(5, 4).requires_grad_(False), nn.Linear(4, 3)
            self.unused = nn.Parameter(torch.ones(2))
            self.register_buffer("offset", torch.ones(5))

        def forward(self, features):
            return self.head(self.body(features.sub_(self.offset)))

    model, features = TorchModel(DATASET, Head), SAMPLES.features.copy()
    parameters = model.initial_parameters(rng(0))
    model.train(parameters, BATCHES, 0.1, rng(0))
    model.evaluate(parameters, rng(0))
    assert model.layer_sizes == (2 + 15,)
    assert parameters[:2].tolist() == [1, 1]
    np.testing.assert_array_equal(SAMPLES.features, features)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(5, 10), r"returned \(2, 10\).*3 classes"),
        (nn.Linear(784, 3), r"RuntimeError.*\(samples, 5\)"),
        (nn.GRU(5, 3), "returned tuple"),
        (nn.Linear, "TypeError"),
        (nn.Linear(5, 3).requires_grad_(False), "0 trainable"),
    ],
)
def test_a_module_that_does_not_fit(module, message):
    with pytest.raises(InputError, match=f"model.kind.*{message}"):
        TorchModel(DATASET, module)


def test_modules_are_recognised_without_importing_torch():
    assert [is_torch_module(it) for it in (Noisy, Noisy(), len, "mlp")] == [True, True, False, False]
    code = "from simfl.models.torch_module import *; print(is_torch_module(len), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]


def build(kind, preset="default", keys=None):
    return build_model(read_scenario(preset, {"model.kind": kind, **(keys or {})}), DATASET)


def test_a_factory_is_seeded_like_a_class():
    made, built = (build(kind).initial_parameters(rng(3)).tolist() for kind in (lambda: Noisy(), Noisy))
    assert made == built
    with pytest.raises(InputError, match="returned int; it must return a torch"):
        build(lambda: 3)


def test_a_last_batch_of_one_joins_the_one_before_only_where_it_must():
    def trained(module, bounds):
        model = TorchModel(DATASET, module)
        parameters = model.initial_parameters(rng(0))
        model.train(parameters, Batches(np.arange(bounds[-1]), np.array(bounds)), 0.1, rng(0))
        return parameters.tolist()

    plain = nn.Linear(5, 3)
    assert trained(Noisy, [0, 16, 17, 33, 34]) == trained(Noisy, [0, 17, 34])
    assert trained(plain, [0, 16, 17]) != trained(plain, [0, 17])
    with pytest.raises(InputError, match=r"training\.batch_size"):
        trained(Noisy, [0, 1, 2])


@pytest.mark.parametrize("preset", ["default", "esqfl", "esqfl-tuned", "semi-async"])
@pytest.mark.parametrize(
    "keys", [{}, {"model.qubits": 8, "model.layers": 5}, {"qpu.shot_time_s": 1e-3, "qpu.shots": 9, "qpu.power_w": 5}]
)
def test_circuit_keys_are_noticed_unless_a_preset_set_them(preset, keys, recwarn):
    build(Noisy, preset, keys)
    assert {str(warning.message).split()[0] for warning in recwarn if "no effect" in str(warning.message)} == set(keys)
