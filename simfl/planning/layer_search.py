"""The compiled steps of the search for the shares that deliver the most layers.

A sender's expected layers are read from `curves`, whose rows are tabulated links and whose columns are loads that grow
by the factor e^LOAD_STEP. Each sender has a row of `places`: the curve just below its link, the weight of the curve
after that one, and its column when it has the whole band. A smaller share moves it to the right.
"""

import math

import numpy as np

from simfl.compilation import kernel
from simfl.physics import Floats

LOAD_STEP = 0.02
_PASSES, _FIRST_MOVE, _LAST_MOVE = 72, 0.4, 0.005


@kernel()
def _layers(curves: Floats, places: Floats, sender: int, share: float) -> float:
    """Interpolate a sender's expected layers on a share."""
    column = places[sender, 2] - math.log(share) / LOAD_STEP
    if not column < curves.shape[1] - 1:
        return 0.0
    row, left = int(places[sender, 0]), int(column)
    near = curves[row, left] + places[sender, 1] * (curves[row + 1, left] - curves[row, left])
    far = curves[row, left + 1] + places[sender, 1] * (curves[row + 1, left + 1] - curves[row, left + 1])
    return near + (column - left) * (far - near)


@kernel()
def fill_offers(curves: Floats, places: Floats, offers: Floats, layers: Floats) -> None:
    """Write the expected layers for each share that a sender is offered. Both have shape (senders, offers)."""
    for sender in range(offers.shape[0]):
        for offer in range(offers.shape[1]):
            layers[sender, offer] = _layers(curves, places, sender, offers[sender, offer])


@kernel()
def fill_bids(offers: Floats, layers: Floats, bids: np.ndarray) -> None:
    """Find the price of band at which demand crosses supply, when each sender takes its most profitable offer.

    A sender's offers rise from 0. `bids[0]` gets each sender's choice just above that price, where all fit into the
    band, and `bids[1]` its choice just below. They must hold the first and the last offer at the start, and
    `bids[2]` is room to work in.
    """
    low, high = 0.0, math.inf
    for _ in range(64):
        # Bisect in the logarithm, once the price has been raised or lowered far enough to bracket the crossing.
        price = (2 * low + 1) ** 2 if high == math.inf else math.sqrt(low * high) if low else min(high, high**2) / 4
        demand = 0.0
        for sender in range(len(offers)):
            best = bids[0, sender]
            for offer in range(best + 1, bids[1, sender] + 1):
                if layers[sender, offer] - layers[sender, best] > price * (
                    offers[sender, offer] - offers[sender, best]
                ):
                    best = offer
            bids[2, sender] = best
            demand += offers[sender, best]
        low, high = (low, price) if demand <= 1 else (price, high)
        for sender in range(len(offers)):
            bids[0 if demand <= 1 else 1, sender] = bids[2, sender]
        if high < low * (1 + 1e-4) or high < 1e-12:
            break


@kernel()
def trade(curves: Floats, places: Floats, shares: Floats, layers: Floats) -> float:
    """Let pairs of senders pass ever smaller pieces of band while that gains layers, and return their total.

    `shares` is changed in place, and `layers` gets each sender's.
    """
    count, total = len(shares), 0.0
    for sender in range(count):
        layers[sender] = _layers(curves, places, sender, shares[sender])
    for turn in range(_PASSES if count > 1 else 0):
        move = _FIRST_MOVE * (_LAST_MOVE / _FIRST_MOVE) ** (turn / _PASSES)
        # Steps of the golden ratio spread the distance between partners evenly.
        distance = 1 + int(turn * 0.618034 % 1 * (count - 1))
        for giver in range(count):
            taker = (giver + distance) % count
            piece = move * min(shares[giver], shares[taker])
            kept = _layers(curves, places, giver, shares[giver] - piece)
            taken = _layers(curves, places, taker, shares[taker] + piece)
            if kept + taken > layers[giver] + layers[taker]:
                shares[giver], layers[giver] = shares[giver] - piece, kept
                shares[taker], layers[taker] = shares[taker] + piece, taken
    for sender in range(count):
        total += layers[sender]
    return total
