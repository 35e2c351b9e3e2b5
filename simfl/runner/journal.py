"""What the learning side told the engine, kept so that the event loop can be replayed without training."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from simfl.learning.interface import Arrival, Learner, Trained
from simfl.models.interface import Score


class Journal(Learner):
    """A learner that notes another's answers. Until `go_live`, it gives the `past` ones and leaves the other be."""

    def __init__(self, learner: Learner, past: Iterator[dict[str, np.ndarray]] | None) -> None:
        super().__init__(learner.workload)
        self._learner = learner
        self._active = learner if past is None else Learner(learner.workload)
        self._past = None if past is None else _entries(past)
        self._noted: list[list[float]] = []

    def go_live(self, state: dict[str, np.ndarray]) -> None:
        self._learner.restore(state)
        self._active, self._past = self._learner, None

    def take(self) -> dict[str, np.ndarray]:
        """The answers since the last call, as flat arrays."""
        noted, self._noted = self._noted, []
        return {"lengths": np.array([len(entry) for entry in noted]), "numbers": np.concatenate([[], *noted])}

    def _answer(self, live: Callable[[], list[Any]]) -> list[float]:
        if self._past is not None:
            return next(self._past)
        self._noted.append(live())
        return self._noted[-1]

    def train(self, update: int, device: int, job: int, round_: int) -> Trained:
        def live() -> list[Any]:
            layer_bits, *rest = self._learner.train(update, device, job, round_)
            return [*layer_bits, *rest]

        *layer_bits, loss, accuracy, diverged = self._answer(live)
        return Trained(tuple(layer_bits), loss, accuracy, bool(diverged))

    def evaluate(self, round_: int) -> list[Score]:
        numbers = self._answer(lambda: [number for score in self._learner.evaluate(round_) for number in score[:7]])
        rows = np.reshape(numbers, (-1, 7)).tolist()
        return [Score(int(depth), *rest) for depth, *rest in rows]

    def download(self, update: int) -> None:
        self._active.download(update)

    def receive(self, update: int, arrival: Arrival) -> None:
        self._active.receive(update, arrival)

    def merge(self) -> None:
        self._active.merge()

    def end_round(self) -> None:
        self._active.end_round()


class ReplayDiffersError(Exception):
    """The engine asked for more than was noted."""


def _entries(parts: Iterator[dict[str, np.ndarray]]) -> Iterator[list[float]]:
    for part in parts:
        numbers, start = part["numbers"].tolist(), 0
        for length in part["lengths"].tolist():
            yield numbers[start : start + length]
            start += length
    raise ReplayDiffersError
