"""One job's training, as a function of what the device downloaded and remembers. It can run on any core."""

import copy
import math
from typing import NamedTuple

from simfl.data.dataset import FederatedData
from simfl.learning.algorithms import Algorithm
from simfl.learning.batching import BatchList, draw_batches, scheduled_rate
from simfl.learning.contexts import Memory, TrainingContext
from simfl.learning.interface import Order
from simfl.learning.layout import Layout, Parts, read_only
from simfl.learning.local_model import LocalModel, Recipe
from simfl.learning.settings import Settings
from simfl.logbook import Entry
from simfl.models.interface import Client, Model, Parameters
from simfl.randomness import generator


class Task(NamedTuple):
    """All that one job depends on."""

    order: Order
    depth: int
    model: Parts
    downloaded: dict[str, Parameters]
    memory: Memory
    blend: float
    last_change: Parameters | None


class Result(NamedTuple):
    """What a job gives. None of it counts until the engine says that the job has finished."""

    change: Parameters
    statistics: Parameters
    sent: dict[str, Parameters]
    memory: Memory
    logs: list[Entry]
    loss: float
    accuracy: float
    diverged: bool
    work: float
    qpu_s: float
    used_optimiser: bool


class Trainer:
    """The data, model and algorithm that all jobs share. A forked worker has them without a copy."""

    def __init__(self, settings: Settings, data: FederatedData, model: Model) -> None:
        self._settings, self._data = settings, data
        self.model, self.layout = model, Layout(model)
        self.algorithm = Algorithm(settings.training.algorithm)

    @property
    def usual_operations(self) -> float:
        """The arithmetic of a job on a device of the mean size."""
        training, samples = self._settings.training, len(self._data.rows) / self._settings.draws.devices
        each = (
            training.steps * min(training.batch_size, samples) if training.steps else (training.epochs or 1) * samples
        )
        return each * self.model.operations_by_depth[-1]

    def train(self, task: Task) -> Result:
        """Draw the job's batches, run the algorithm on them, and report what changed and what that cost."""
        settings, data, order = self._settings, self._data, task.order
        rng = generator(settings.draws.seed, "training", order.device, order.job)
        rows = data.rows[data.offsets[order.device] : data.offsets[order.device + 1]]
        batches = self.model.regrouped(draw_batches(rows, settings.training, rng, order.steps))
        rate = scheduled_rate(settings.training, order.round, settings.rounds)
        model = LocalModel(
            self.model,
            self.layout,
            task.model,
            Client(order.device, task.depth, rng),
            Recipe(settings.training, rate, task.blend, task.last_change),
            len(data.dataset.train.labels),
        )
        layers = self.layout.layers[: task.depth]
        start = task.model.weights[: layers[-1].stop]
        # The algorithm works on a copy of the memory, so that a job that is stopped leaves no mark.
        memory = copy.deepcopy(task.memory) if task.memory else {}
        downloaded = {name: read_only(vector[: len(start)]) for name, vector in task.downloaded.items()}
        context = TrainingContext(
            settings.scenario, order.device, order.job, order.round, rate, layers, read_only(rows), memory, downloaded
        )
        trained, sent = self.algorithm.train(model, start, BatchList(batches), context)
        change, tally = trained - start, model.tally
        loss, accuracy = tally.means()
        sizes = float(change.dot(change)) + (float(model.statistics.sum()) if len(model.statistics) else 0.0)
        diverged = not math.isfinite(sizes + (loss if tally.calls else 0.0))
        spent = (tally.work / len(batches.rows), tally.qpu_s, tally.used_optimiser)
        return Result(change, model.statistics, sent, memory, context._logs, loss, accuracy, diverged, *spent)
