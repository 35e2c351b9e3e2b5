"""Values that plug-ins record with `log(...)`, on their way to `trace.logs`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simfl.errors import InputError

WHOLE_RUN = -1
"""The device of a value that belongs to no one device."""

Entry = tuple[int, str, float]
"""A device, a name and a value."""


def entries(values: Mapping[str, Any], devices: Sequence[int] = (), owner: int = WHOLE_RUN) -> list[Entry]:
    """Check the arguments of `log`. One number belongs to `owner`; an array has one number for each of `devices`."""
    found: list[Entry] = []
    for name, value in values.items():
        numbers = np.asarray(value)
        if numbers.dtype.kind not in "biuf" or numbers.shape not in ((), (len(devices),)):
            each = f", or one for each of the {len(devices)} devices" if len(devices) else ""
            raise InputError(f"log({name}=...) takes a number{each}, not {value!r:.80}")
        owners = devices if numbers.ndim else [owner]
        found += [(int(device), name, float(number)) for device, number in zip(owners, numbers.flat, strict=True)]
    return found
