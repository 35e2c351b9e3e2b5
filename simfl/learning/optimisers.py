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
    direction: Callable[[Parameters, Parameters, float], Parameters]
    """It updates the moments in place."""

    moments: int
    learning_rate: float


def choose_optimiser(server: Server) -> Optimiser:
    usual = {
        "sgd": Optimiser(_plain, 0, 1.0),
        "momentum": Optimiser(_momentum, 1, 1.0),
        "adam": Optimiser(_adam, 2, 0.01),
    }[server.optimizer]
    return usual if server.learning_rate is None else usual._replace(learning_rate=server.learning_rate)
