"""How the server turns a merged change into a step (Reddi et al., "Adaptive Federated Optimization")."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simfl.models.interface import Parameters
from simfl.scenario.sections.learning import Server

SECOND_MOMENTUM, ADAPTIVITY = 0.99, 1e-3


def _plain(change: Parameters, moments: Parameters, momentum: float) -> Parameters:
    return change


def _momentum(change: Parameters, moments: Parameters, momentum: float) -> Parameters:
    moments[0] = momentum * moments[0] + change
    return moments[0]


def _adam(change: Parameters, moments: Parameters, momentum: float) -> Parameters:
    moments[0] = momentum * moments[0] + (1 - momentum) * change
    moments[1] = SECOND_MOMENTUM * moments[1] + (1 - SECOND_MOMENTUM) * change**2
    return moments[0] / (np.sqrt(moments[1]) + ADAPTIVITY)


class Optimiser(NamedTuple):
    """A server's optimiser, and the number of moments that it keeps for each weight."""

    direction: Callable[[Parameters, Parameters, float], Parameters]
    """From a change, the moments and the momentum to the step's direction. It updates the moments in place."""

    moments: int
    learning_rate: float


def choose_optimiser(server: Server) -> Optimiser:
    """Give the scenario's optimiser, with its usual step unless `server.learning_rate` is set."""
    usual = {
        "sgd": Optimiser(_plain, 0, 1.0),
        # Momentum multiplies a steady change by 1/(1 − β).
        "momentum": Optimiser(_momentum, 1, 1 - server.momentum),
        "adam": Optimiser(_adam, 2, 0.03),
    }[server.optimizer]
    if server.learning_rate is not None:
        return usual._replace(learning_rate=server.learning_rate)
    if server.aggregation == "buffered":
        # The jobs in flight all correct the same error, so together they may take one step, and not one a buffer.
        return usual._replace(learning_rate=usual.learning_rate * min(server.buffer / server.cohort, 1))
    return usual
