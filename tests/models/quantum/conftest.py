import numpy as np
import pytest

from simfl.data.dataset import Dataset, Samples
from simfl.models.interface import Batches
from simfl.models.quantum import build_quantum_model
from simfl.scenario import read_scenario


class Bench:
    """A model of the paper's preset with some keys changed, on a few random samples."""

    def __init__(self, samples=5, features=4, classes=2, **keys):
        rng = np.random.default_rng(7)
        self.features = rng.random((samples, features), np.float32) if np.isscalar(features) else features
        self.labels = np.arange(len(self.features)) % classes
        both = Samples(self.features, self.labels)
        self.scenario = read_scenario("esqfl", {"model": keys, "data.classes": list(range(classes))})
        self.dataset = Dataset(both, both, tuple(map(str, range(classes))))
        self.model = build_quantum_model(self.scenario, self.dataset)
        self.start = self.model.initial_parameters(np.random.default_rng(8))

    def step(self, parameters=None, seed=0):
        """The fit and the gradient on all samples, read off one step of size 1."""
        before = self.start if parameters is None else parameters
        after, count = before.copy(), len(self.labels)
        batches = Batches(np.arange(count), np.array([0, count]))
        return self.model.train(after, batches, 1.0, np.random.default_rng(seed)), before - after

    def scores(self, parameters=None, seed=0):
        return self.model.evaluate(self.start if parameters is None else parameters, np.random.default_rng(seed))

    def finite_differences(self, parameters):
        shifts = 1e-6 * np.eye(len(parameters))
        return [(self.step(parameters + h)[0].loss - self.step(parameters - h)[0].loss) / 2e-6 for h in shifts]


@pytest.fixture(scope="session")
def bench():
    return Bench
