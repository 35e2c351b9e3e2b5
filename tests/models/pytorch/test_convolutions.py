from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simfl.models.interface import Client

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

from simfl.models.pytorch.convolutions import FastConvolutions, fastest_mode  # noqa: E402

sizes = st.integers(1, 4)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([1, 3, 33]), sizes, sizes, st.tuples(sizes, sizes), st.tuples(sizes, sizes), st.booleans())
def test_fused_pooling_equals_torch_also_in_ties(samples, inputs, outputs, taps, spare, padded):
    """Small whole numbers make the sums exact, and ties common."""
    generator = torch.Generator().manual_seed(samples)
    shapes = (samples, inputs, taps[0] + spare[0], taps[1] + spare[1]), (outputs, inputs, *taps), (outputs,)
    tensors = [torch.randint(-2, 3, shape, generator=generator).float().requires_grad_() for shape in shapes]
    results = []
    for mode in (nullcontext, FastConvolutions):
        with mode():
            pooled = functional.max_pool2d(functional.conv2d(*tensors, padding=(padded * 2, padded * 1)).relu(), 2)
        results.append([pooled, *torch.autograd.grad(pooled.square().sum(), tensors)])
    assert "PooledConvolution" in pooled.grad_fn.name()
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_a_nan_is_not_pooled_away():
    images = torch.ones(4, 1, 2, 2)
    images.view(4, 4).fill_diagonal_(torch.nan)
    with FastConvolutions():
        assert functional.max_pool2d(functional.conv2d(images, torch.ones(1, 1, 1, 1)), 2).isnan().all()


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, values: values.clone())
    backward = staticmethod(lambda context, gradient: -gradient)


class Cnn(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.middle, self.first, self.head = middle, nn.Conv2d(2, 3, 3, padding=1), nn.LazyLinear(3)

    def forward(self, images):
        hidden = self.middle(self.first(images))
        return self.head(hidden.view(len(hidden), -1))


@pytest.mark.parametrize(
    ("middle", "mode"),
    [
        (nn.Sequential(nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Conv2d(3, 4, 2), nn.MaxPool2d(2)), FastConvolutions),
        (nn.Sequential(nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)), FastConvolutions),
        (nn.Sequential(nn.BatchNorm2d(3), nn.MaxPool2d(3, 2), nn.Conv2d(3, 3, 1, groups=3)), FastConvolutions),
        (lambda x: functional.max_pool2d(torch.relu(x), 2) + functional.avg_pool2d(x, 2), FastConvolutions),
        (lambda x: torch.cat([x.mul_(2), x.relu()], dim=1), FastConvolutions),
        (Reversed.apply, nullcontext),
    ],
)
def test_a_module_has_the_gradient_that_torch_gives_it(bind, middle, mode):
    model, rng = bind(Cnn(middle), (2, 7, 7)), np.random.default_rng(0)
    parameters, samples = model.initial_parameters(rng), model.dataset.train
    module, images = model.export(parameters, 1), torch.tensor(samples.features).view(-1, 2, 7, 7)
    np.testing.assert_allclose(model.logits(parameters, samples.features, 1), module(images).detach(), atol=1e-5)
    loss = functional.cross_entropy(module.train()(images), torch.tensor(samples.labels))
    wanted = torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(module.parameters()))])
    found = model.gradient(parameters, np.arange(40), Client(0, 1, rng)).gradient
    np.testing.assert_allclose(found[: len(wanted)], wanted, atol=1e-5)
    assert fastest_mode(module, images[:2]) is mode
