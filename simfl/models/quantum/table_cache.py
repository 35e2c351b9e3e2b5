"""Compiled built-in circuits on disk, so that a warm run never imports PennyLane."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from simfl.io.storage import cache_folder, replacing
from simfl.scenario.files import digest, path_digest

Arrays = dict[str, NDArray[np.generic]]


@cache
def _code() -> list[str]:
    return [path_digest(Path(__file__).parent), version("pennylane")]


def cached_arrays(description: object, build: Callable[[], Arrays]) -> Arrays:
    """Give what `build` gave for this description, this package's source and this PennyLane."""
    file = cache_folder("circuits") / f"{digest([description, _code()])[:32]}.npz"
    # The archive's checksums expose damage, and its list of names the loss of a whole member.
    with suppress(Exception), file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
        return {name: stored[name] for name in stored["names"].tolist()}
    arrays = build()
    with suppress(OSError), replacing(file) as draft:
        np.savez(draft, names=list(arrays), **arrays)  # type: ignore[arg-type]
    return arrays
