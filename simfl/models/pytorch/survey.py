"""What a few trial batches show of a module: its layers, its running statistics and its arithmetic."""

import warnings
from typing import Any, NamedTuple

import torch

from simfl import limits
from simfl.errors import Notice
from simfl.models.pytorch.exits import exits_of, refuse_probabilities
from simfl.models.pytorch.inputs import InputForm
from simfl.models.pytorch.layout import Entry
from simfl.models.pytorch.operations import OperationCounter
from simfl.models.pytorch.source import UnfitModuleError

_SAMPLES = 2


class Survey(NamedTuple):
    """What `survey` finds out about a module."""

    entries: list[Entry]
    """The tensors of the vector: by depth, and within a depth the parameters before the statistics."""

    operations_by_depth: tuple[float, ...]
    uncounted: list[str]
    """The layers whose arithmetic cannot be counted."""

    trains_on_one: bool
    """Whether it can train on a batch of one sample."""


def survey(module: Any, form: InputForm, classes: int) -> Survey:
    """Study a module that has had its first batch. This moves its buffers, so it must not be used afterwards."""
    weights = {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}
    if not 0 < (size := sum(tensor.numel() for tensor in weights.values())) <= limits.PARAMETERS:
        raise UnfitModuleError(f"has {size:,} trainable parameters; it needs 1 to {limits.PARAMETERS:,}")
    scored = len(exits_of(output := module(form.trial_batch(_SAMPLES)), _SAMPLES, classes))
    refuse_probabilities(output)
    _notice_mixing(module, form, classes)

    before, count = {name: buffer.clone() for name, buffer in module.named_buffers()}, OperationCounter()
    output = count.run(module.train(), form.trial_batch(_SAMPLES))
    exits = exits_of(output, _SAMPLES, classes)
    if len(exits) != scored or len(exits) > limits.LAYERS:
        raise UnfitModuleError(
            f"returned {len(exits)} sets of logits in training and {scored} in evaluation; it must return "
            f"the same exits in both, and at most {limits.LAYERS}"
        )
    # The count saw the outputs as the module returned them, before any was padded.
    outputs = list(output) if len(exits) > 1 else []
    reached = [_leaves(logits) for logits in exits[:-1]]

    def first_depth(needs: list[bool]) -> int:
        return [*needs, True].index(True) + 1

    entries = [
        Entry(name, first_depth([id(tensor) in leaves for leaves in reached]), tensor.numel(), True)
        for name, tensor in weights.items()
    ] + [
        Entry(name, first_depth([count.used(buffer, [logits]) for logits in outputs[:-1]]), buffer.numel(), False)
        for name, buffer in module.named_buffers()
        if buffer.is_floating_point() and name in before and not torch.equal(buffer, before[name])
    ]
    if idle := set(range(1, len(exits) + 1)) - {entry.depth for entry in entries if entry.trained}:
        raise UnfitModuleError(
            f"has an exit, number {min(idle)}, that needs no trainable parameter beyond those of the exits "
            "before it. It must return logits only, with the shallowest exit first"
        )
    totals = [count.operations(outputs[:depth]) for depth in range(1, len(exits))] + [count.operations()]
    operations = tuple(max(total / _SAMPLES, 1.0) for total in totals)
    entries.sort(key=lambda entry: entry.depth)
    return Survey(entries, operations, count.uncounted, _trains_on_one(module, form, classes))


def _leaves(logits: Any) -> set[int]:
    """Give the IDs of the parameters that a gradient from these logits would reach."""
    seen, waiting = set(), [logits.grad_fn]
    while waiting:
        if (step := waiting.pop()) is not None and step not in seen:
            seen.add(step)
            waiting += [earlier for earlier, _ in step.next_functions]
    return {id(step.variable) for step in seen if hasattr(step, "variable")}


def _trains_on_one(module: Any, form: InputForm, classes: int) -> bool:
    """Try a batch of one sample. BatchNorm refuses it, unless each channel has several values."""
    try:
        exits_of(module(form.trial_batch(1)), 1, classes)
    except Exception:
        return False
    return True


@torch.no_grad()
def _notice_mixing(module: Any, form: InputForm, classes: int) -> None:
    """Warn if a sample's logits depend on the rest of its batch.

    A recurrent or attention layer that takes the batch for the sequence still runs, and learns little.
    """
    answers = []
    for neighbour in (0, 1):
        batch = form.trial_batch(_SAMPLES)
        batch[0] *= neighbour
        torch.default_generator.manual_seed(0)
        try:
            answers.append(exits_of(module(batch), _SAMPLES, classes)[-1][1])
        except Exception:
            return  # The module may refuse a sample that is all padding.
    if answers[0].isfinite().all() and not torch.allclose(*answers, rtol=1e-4, atol=1e-5):
        warnings.warn(
            "the logits that model.kind gives a sample depend on the other samples of its batch, even in evaluation. "
            "A recurrent or attention layer may lack batch_first=True",
            Notice,
            stacklevel=2,
        )
