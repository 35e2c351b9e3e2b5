"""Random draws keyed by (seed, purpose, device, job), so that no draw depends on the order of the others."""

import struct
import zlib
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

_pack = struct.Struct("<QQQ").pack


def generator(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """The generator for one purpose, and optionally one device and job."""
    key = (zlib.crc32(purpose.encode()), *indices)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def uniform_pairs(
    seed: int, purpose: str, devices: Iterable[int], jobs: Iterable[int]
) -> NDArray[np.float64]:
    """Two independent draws in (0, 1) for each (device, job), shape (2, n).

    Hashing the key takes a twentieth of the time of building a generator, which matters once per update.
    """
    prefix = purpose.encode()
    digests = [
        blake2b(prefix + _pack(seed, device, job), digest_size=16).digest()
        for device, job in zip(devices, jobs, strict=True)
    ]
    words = np.frombuffer(b"".join(digests), dtype="<u8").reshape(-1, 2).T
    return ((words >> 12) + 0.5) * 2.0**-52
