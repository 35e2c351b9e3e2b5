"""Nested tables of arrays, as the flat table of named arrays that a checkpoint holds."""

from typing import Any

import numpy as np


def flatten(tree: dict[Any, Any], prefix: str = "") -> dict[str, np.ndarray]:
    """Name each array by its path. Empty tables and entries that are None are left out."""
    flat = {}
    for name, entry in tree.items():
        if isinstance(entry, dict):
            flat.update(flatten(entry, f"{prefix}{name}/"))
        elif entry is not None:
            flat[f"{prefix}{name}"] = entry
    return flat


def unflatten(flat: dict[str, np.ndarray]) -> dict[Any, Any]:
    """Undo `flatten`. A name that is a whole number becomes one again."""
    tree: dict[Any, Any] = {}
    for path, array in flat.items():
        *tables, name = (int(part) if part.isdecimal() else part for part in path.split("/"))
        table = tree
        for part in tables:
            table = table.setdefault(part, {})
        table[name] = array
    return tree
