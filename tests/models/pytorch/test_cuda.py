import numpy as np
import pytest

import simfl
from simfl.errors import InputError
from simfl.models.interface import Batches, Client

torch = pytest.importorskip("torch")
nn, rng = torch.nn, np.random.default_rng
on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

KEYS = {"rounds": 3, "cpu.policy": "max", "server.aggregation": "sync", "radio.coding": "adaptive"}


def cnn(dropout=0.0):
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.MaxPool2d(2), nn.Dropout(dropout)
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(3))


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.lstm = nn.Embedding(9, 4), nn.LSTM(4, 6, batch_first=True)
        self.early, self.late = nn.Linear(4, 3), nn.Linear(6, 3)

    def forward(self, tokens):
        self.lstm.flatten_parameters()
        words = self.table(tokens)
        return [self.early(words.mean(dim=1)), self.late(self.lstm(words)[0][:, -1])]


@on_a_gpu
@pytest.mark.parametrize(("module", "shape"), [(cnn, (1, 6, 6)), (Reader, (7,))])
def test_a_gpu_agrees_with_the_cpu(bind, module, shape):
    results = []
    for device in ("cpu", "cuda"):
        model = bind(module, shape, tokens=module is Reader, device=device)
        parameters, client = model.initial_parameters(rng(0)), Client(0, len(model.layer_sizes), rng(0))
        fit = model.train(parameters, Batches(np.arange(40), np.array([0, 16, 32, 40])), 0.2, client)
        losses = [score.loss for score in model.evaluate(parameters, rng(0), None)]
        results.append([fit.loss, *losses, *parameters, *model.gradient(parameters, np.arange(9), client).gradient])
    np.testing.assert_allclose(*results, atol=2e-5)
    assert torch.cuda.memory_allocated() > 0
    assert not model.forks
    assert not next(model.export(parameters, 1).parameters()).is_cuda


@on_a_gpu
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_beside_a_gpu_repeats_whatever_its_workers(device):
    keys = KEYS | {"model.kind": lambda: cnn(0.3), "data.classes": [0, 1, 2], "model.torch_device": device}
    state = torch.cuda.get_rng_state()
    first, *others = (simfl.run("default", keys, workers=workers).evaluations for workers in (2, 1, 2))
    assert all(first.equals(other) for other in others)
    assert first.loss.iloc[-1] < first.loss.iloc[0]
    assert torch.equal(state, torch.cuda.get_rng_state())


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "can use . CUDA devices"), ("gpu", "takes cpu, cuda")])
def test_a_device_that_is_not_there_is_refused(device, message):
    with pytest.raises(InputError, match=rf"model\.torch_device.*{message}"):
        simfl.run("default", KEYS | {"model.kind": nn.Linear(16, 4), "model.torch_device": device})
