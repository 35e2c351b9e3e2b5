"""Compressors: from a job's change to the model, to what is sent of it. Every bit that the server needs counts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfl.models.interface import Parameters
from simfl.randomness import generator
from simfl.scenario import Scenario
from simfl.workload import BITS_PER_VALUE


@dataclass(frozen=True)
class Context:
    """What a compressor knows beside the change."""

    scenario: Scenario
    device: int
    job: int
    round: int
    loss: float
    layers: tuple[slice, ...]
    reference: Parameters | None
    """The last round's change to the global model; None at first."""

    memory: dict[str, np.ndarray]
    """This device's own arrays, kept from job to job."""

    @cached_property
    def rng(self) -> np.random.Generator:
        return generator(self.scenario.seed, "compression", self.device, self.job)


class Compressed(NamedTuple):
    """An upload."""

    values: Parameters
    """The change as the server will read it. Entries that are not sent count as 0."""

    sent: NDArray[np.bool_] | None = None
    """Which entries are sent; None for all."""

    bits_per_value: float = BITS_PER_VALUE
    header_bits: float = 0
    """For each layer, such as a scale."""

    def layer_bits(self, layers: tuple[slice, ...]) -> tuple[float, ...]:
        return tuple(float(self.header_bits + self._bits(layer)) for layer in layers)

    def _bits(self, layer: slice) -> float:
        size = layer.stop - layer.start
        if self.sent is None:
            return size * self.bits_per_value
        count = int(np.count_nonzero(self.sent[layer]))
        # Positions go as a bitmap or as a list of indices, whichever is shorter, and one bit says which.
        positions = min(size, count * math.ceil(math.log2(size)))
        return count * self.bits_per_value + positions + 1


Compressor = Callable[[Parameters, Context], Any]
"""It returns a `Compressed`, an array whose non-zero entries are sent, or None to send nothing."""


def send_all(change: Parameters, context: Context) -> Compressed:
    return Compressed(change)


def sign_mask(change: Parameters, context: Context) -> Compressed:
    """The edge paper's Algorithm 1: the entries whose sign matches the reference."""
    if context.reference is None:
        return Compressed(change)
    agreement = np.sign(change) * np.sign(context.reference)
    sent = agreement > 0
    if context.scenario.upload.reference != "strict":
        sent |= (context.reference == 0) & (change != 0)
    return Compressed(change, sent)


def cmfl(change: Parameters, context: Context) -> Compressed | None:
    """All of the change if enough of its signs match the reference, else nothing."""
    upload = context.scenario.upload
    needed = upload.relevance / (math.sqrt(context.round) if upload.relevance_decays else 1)
    if context.reference is None or np.mean(np.sign(change) == np.sign(context.reference)) >= needed:
        return Compressed(change)
    return None


def esgd(change: Parameters, context: Context) -> Compressed:
    """A random share of the entries, favouring those that were sent before the loss fell. The rest accumulate."""
    memory = context.memory
    merit = memory.get("merit", np.ones(len(change), np.float32))
    if "loss" in memory and context.loss < memory["loss"]:
        merit = merit + memory["sent"]
    sent = _largest(merit / context.rng.exponential(size=len(change)), context)
    memory.update(merit=merit, sent=sent, loss=np.array(context.loss))
    return _keeping_the_rest(change + memory.get("residual", 0), sent, None, context)


def top_k(change: Parameters, context: Context) -> Compressed:
    """The largest entries. What is left out, or lost to quantisation, joins the next change."""
    owed = change + context.memory.get("residual", 0)
    return _keeping_the_rest(owed, _largest(np.abs(owed), context), context.scenario.upload.bits, context)


def quantise(change: Parameters, context: Context) -> Compressed:
    return _quantised(Compressed(change), context.scenario.upload.bits or 8, context)


def _largest(scores: np.ndarray, context: Context) -> NDArray[np.bool_]:
    count = max(1, round(context.scenario.upload.fraction * len(scores)))
    sent = np.zeros(len(scores), bool)
    sent[np.argpartition(scores, -count)[-count:]] = True
    return sent


def _keeping_the_rest(owed: Parameters, sent: NDArray[np.bool_], bits: int | None, context: Context) -> Compressed:
    upload = Compressed(owed * sent, sent)
    if bits:
        upload = _quantised(upload, bits, context)
    context.memory["residual"] = owed - upload.values
    return upload


def _quantised(upload: Compressed, bits: int, context: Context) -> Compressed:
    """Round at random, without bias, to even levels up to each layer's largest magnitude."""
    values = np.zeros_like(upload.values)
    for layer in context.layers:
        exact = upload.values[layer]
        if level := np.abs(exact).max() / (2 ** (bits - 1) - 1):
            places = np.flatnonzero(exact)
            values[layer][places] = level * np.floor(exact[places] / level + context.rng.random(len(places)))
    return Compressed(values, upload.sent, bits, header_bits=BITS_PER_VALUE)


COMPRESSORS: dict[str, Compressor] = {
    "none": send_all,
    "sign-mask": sign_mask,
    "cmfl": cmfl,
    "esgd": esgd,
    "top-k": top_k,
    "quantise": quantise,
}
