"""Names of classes and devices, which files give as numbers or as text."""

import math
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_VALUE = ("", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
"""What people and programs write, in any letter case, for a value that is missing."""


def category_name(value: object) -> str:
    """One spelling for a label or device, so that 1, 1.0 and "01" are the same."""
    text = unicodedata.normalize("NFC", str(value)).strip()
    whole, point, decimals = text.partition(".")
    if whole.removeprefix("-").isdecimal() and not (point and decimals.strip("0")):
        return str(int(whole))
    return text


def categories(values: NDArray[Any]) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct names, numbers first and in order, and the place of each value among them."""
    distinct, codes = np.unique(values, return_inverse=True)
    spelt = [category_name(value) for value in distinct]
    names = sorted(set(spelt), key=_order)
    place = {name: index for index, name in enumerate(names)}
    return names, np.array([place[name] for name in spelt], dtype=np.int64)[codes]


def _order(name: str) -> tuple[float, str, str]:
    is_number = name.removeprefix("-").replace(".", "", 1).isdecimal()
    return float(name) if is_number else math.inf, name.casefold(), name
