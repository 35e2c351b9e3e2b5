"""Which power splits can work."""

import math
from collections.abc import Iterator, Sequence


def split_faults(name: str, split: Sequence[float], layers: int | None, threshold: float | None) -> Iterator[str]:
    """Why a split is refused. What is not known yet, and so None, is not checked."""
    shown = f"{name} = {list(split)}"
    if not all(type(share) in (int, float) and 0 < share <= 1 for share in split):
        yield f"{shown}: each share must be a number above 0 and at most 1"
    if not math.isclose(sum(split), 1, abs_tol=1e-4):
        yield f"{shown} sums to {sum(split):.6g}, not 1"
    if layers is not None and len(split) != layers:
        yield f"{shown} has {len(split)} shares, but the model has {layers} layer(s)"
    for layer, share in enumerate(split[:-1], 1):
        if threshold is not None and share <= (interference := threshold * sum(split[layer:])):
            yield (
                f"{shown}: layer {layer} can never decode, as its share must exceed the threshold "
                f"({threshold:.4g}) times the deeper layers' shares, which is {interference:.4g}"
            )
