"""A federation whose results can be worked by hand, and the calls that an engine would make on it."""

from collections import Counter

import numpy as np

import simfl
from simfl.data.dataset import Dataset, FederatedData, Samples
from simfl.learning.federation import Federation
from simfl.learning.interface import Arrival, Order
from simfl.models.interface import Fit, Model, Score, Slope
from simfl.runner.learning import learning_settings

ONE_FULL_STEP = {"training.steps": 1, "training.learning_rate": 1.0, "training.decay": 0.0}


class Bowls(Model):
    """Device d has the loss curvature[d] / 2 · ‖w − bottom[d]‖². By default, one step takes it to its bottom."""

    def __init__(self, bottoms, curvatures=None, layers=2):
        self.bottoms = np.array(bottoms, float)
        self.curvatures = np.ones(len(bottoms)) if curvatures is None else np.array(curvatures)
        self.layer_sizes = (self.bottoms.shape[1] // layers,) * layers
        self.operations_by_depth = tuple(map(float, range(1, layers + 1)))

    def initial_parameters(self, rng):
        return np.zeros(self.bottoms.shape[1])

    def gradient(self, parameters, rows, client):
        offset, curvature = parameters - self.bottoms[client.device], self.curvatures[client.device]
        return Slope(Fit(curvature * (offset @ offset) / 2, 1.0, 0.5 * len(rows)), curvature * offset)

    def loss(self, parameters, rows, client):
        return self.gradient(parameters, rows, client).fit._replace(qpu_s=0.125 * len(rows))

    def train(self, parameters, batches, learning_rate, client):
        for _ in batches.bounds[1:]:
            slope = self.gradient(parameters, batches.rows, client)
            parameters -= learning_rate * slope.gradient
        return slope.fit

    def evaluate(self, parameters, rng, starmap):
        return [Score(len(self.layer_sizes), 1.0, 1.0)]


class Driver:
    """The devices have four samples each, unless `sizes` divides them otherwise."""

    def __init__(self, model, *overrides, workers=1, sizes=None, **settings):
        self.model = model if isinstance(model, Model) else Bowls(model)
        self.count = count = len(self.model.bottoms)
        chosen = {"devices.count": count, "server.cohort": count, "server.aggregation": "sync", **ONE_FULL_STEP}
        for layer in overrides:
            chosen |= layer
        samples = Samples(np.zeros((4 * count, 1), np.float32), np.arange(4 * count) % 2)
        data = FederatedData(
            Dataset(samples, samples, ("a", "b")), np.arange(4 * count), np.cumsum([0, *(sizes or [4] * count)])
        )
        usual = learning_settings(simfl.read_scenario("default", chosen))
        self.learner = Federation(type(usual)(**vars(usual) | settings), data, lambda dataset: self.model, workers)
        self.jobs, self.rounds = Counter(), 0

    @property
    def parameters(self):
        return self.learner.final_arrays()["parameters"]

    def start(self, device, **order):
        update = self.jobs.total()
        self.learner.start(Order(update, device, self.jobs[device], self.rounds + 1, **order))
        self.jobs[device] += 1
        return update

    def deliver(self, update, **arrival):
        trained = self.learner.finish(update)
        usual = Arrival(len(trained.layer_bits), 1.0, 1, 0, [1.0] * len(trained.layer_bits))
        self.learner.receive(update, usual._replace(**arrival))
        return trained

    def round(self, arrivals=None):
        """Run one cohort. `arrivals` maps its devices to how their arrivals differ from a whole one of weight 1."""
        arrivals = arrivals or {device: {} for device in range(self.count)}
        updates = [self.start(device) for device in arrivals]
        self.trained = [self.deliver(one, **how) for one, how in zip(updates, arrivals.values(), strict=True)]
        self.error = self.learner.merge(0)
        self.learner.end_round()
        self.rounds += 1
        return self.parameters
