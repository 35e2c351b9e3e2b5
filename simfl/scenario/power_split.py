"""Checks of a power split, which gives each superposed layer its share of a sender's power."""

import math
from collections.abc import Iterator, Sequence


def split_faults(name: str, split: Sequence[float], layers: int | None, thresholds: Sequence[float]) -> Iterator[str]:
    """Give the reasons to refuse a split. The number of layers may be None, and the thresholds empty, if unknown."""
    shown = f"{name} = {list(split)}"
    if not all(type(share) in (int, float) and 0 <= share <= 1 for share in split):
        yield f"{shown}: each share must be a number from 0 to 1"
    if not math.isclose(sum(split), 1, abs_tol=1e-4):
        yield f"{shown} sums to {sum(split):.6g}, not 1"
    if layers is not None and len(split) != layers:
        yield f"{shown} has {len(split)} shares, but the model has {layers} layer(s)"
    for layer, (share, threshold) in enumerate(zip(split, thresholds, strict=False), 1):
        if (interference := threshold * sum(split[layer:])) and share <= interference:
            yield (
                f"{shown}: layer {layer} can never decode, as its share must exceed the threshold "
                f"({threshold:.4g}) times the deeper layers' shares, which is {interference:.4g}"
            )
