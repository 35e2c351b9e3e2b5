"""Tables of the layers that links deliver in expectation, which spare a search solving for each power split."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from simfl.physics import Floats
from simfl.physics.expected_layers import LayerProblem, Scheme
from simfl.planning.layer_search import LOAD_STEP, fill_offers

_STRENGTH_STEP = 0.05
"""Tabulated links differ in strength by this much in the natural logarithm, which is 0.2 dB."""

_KEYS_PER_DEPTH = 2**20
_MOST_NATS_PER_LAYER = 50.0
"""No link carries more: it would need an SNR above 200 dB."""


def layers_of_senders(problem: LayerProblem) -> Callable[[Floats, np.ndarray], Floats]:
    """Make the function that gives, for each share, the expected layers of the sender at the same place."""
    if problem.scheme.rician_k == math.inf:
        # Without fading the layers come in steps, which a table would blur.
        return lambda shares, senders: problem.among(senders).layers(shares)
    curves, places = tabulate(problem)

    def look_up(shares: Floats, senders: np.ndarray) -> Floats:
        layers = np.empty((shares.size, 1))
        fill_offers(curves, places[senders.ravel()], shares.reshape(-1, 1), layers)
        return layers.reshape(shares.shape)

    return look_up


def tabulate(problem: LayerProblem) -> tuple[Floats, Floats]:
    """Give the curves between which the senders' links lie, and their places, as `layer_search` reads them."""
    lightest = math.floor(math.log(problem.nats.min()) - LOAD_STEP)
    deepest = int(problem.depths.max())
    strengths = np.log(problem.strengths()) / _STRENGTH_STEP
    below = np.floor(strengths)
    keys = problem.depths * _KEYS_PER_DEPTH + below.astype(np.int64) + _KEYS_PER_DEPTH // 2
    # A curve and the one above it have successive keys, so they are successive rows.
    needed = np.union1d(keys, keys + 1)
    curves = [_curve(problem.scheme, key, lightest, deepest) for key in needed.tolist()]
    columns = (np.log(problem.nats) - lightest) / LOAD_STEP
    return np.array(curves), np.column_stack([needed.searchsorted(keys), strengths - below, columns])


@lru_cache(maxsize=4096)
def _curve(scheme: Scheme, key: int, lightest: int, deepest: int) -> Floats:
    """Give the expected layers of one link at each load from e^lightest nats per second and hertz."""
    depth, level = divmod(key, _KEYS_PER_DEPTH)
    strength = math.exp((level - _KEYS_PER_DEPTH // 2) * _STRENGTH_STEP)
    heaviest = max(math.log(_MOST_NATS_PER_LAYER * deepest), lightest + 1)
    nats = np.exp(np.arange(lightest, heaviest, LOAD_STEP))
    return scheme.layers(depth, nats, scheme.snrs(strength, nats))
