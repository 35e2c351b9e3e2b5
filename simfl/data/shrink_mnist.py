"""Rebuilds the shipped 4×4 MNIST: `python -m simfl.data.shrink_mnist`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.named_sets import SHIPPED_FILE, read_named

CREDIT = (
    "Derived from the MNIST database of handwritten digits by Yann LeCun, Corinna Cortes and Christopher "
    "J. C. Burges. Each value is the mean of a 7x7 block of pixels, rounded to a grey level."
)


def shrunk_mnist() -> dict[str, NDArray[Any]]:
    """Make the arrays of the shipped file from the published set."""
    arrays: dict[str, NDArray[Any]] = {"credit": np.array(CREDIT)}
    mnist = read_named("mnist")
    assert mnist.test
    for name, part in (("train", mnist.train), ("test", mnist.test)):
        means = part.features.reshape(-1, 4, 7, 4, 7).mean(axis=(2, 4)).reshape(-1, 16)
        # Stored by column, since one pixel of many images packs better than one image.
        arrays[f"x_{name}"] = np.asfortranarray(np.rint(means), dtype=np.uint8)
        arrays[f"y_{name}"] = part.labels
    return arrays


if __name__ == "__main__":
    np.savez_compressed(SHIPPED_FILE, **shrunk_mnist())  # type: ignore[arg-type]
