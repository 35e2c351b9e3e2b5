"""How kernels on lanes are compiled, and exponentials for them: the C library takes one number at a time."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from simfl.compilation import kernel
from simfl.models.quantum import lanes
from simfl.models.quantum.lanes import larger, nearest_whole, power_of_two, spread

_VERSION = zlib.crc32(Path(lanes.__file__).read_bytes() + Path(__file__).read_bytes())
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_COSINE_SERIES = tuple((-1) ** half / math.factorial(2 * half) for half in range(10, -1, -1))
_SINE_SERIES = tuple((-1) ** half / math.factorial(2 * half + 1) for half in range(10, -1, -1))


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
    # numba's cache watches a kernel's own file only, so the name that it is stored under follows these two.
    function.__qualname__ += f"_{_VERSION}"
    return kernel(_nrt=False, no_cfunc_wrapper=True, fastmath={"contract"}, **options)(function)


def entry(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls. It cannot allocate, and so counts no references."""
    return _compiled(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A part of other kernels."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    total = spread(0.0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inlined
def exp(x: Any) -> Any:
    """e^x for x ≤ 0, to rounding."""
    x = larger(x, -700.0)
    twos = nearest_whole(x * (1 / math.log(2)))
    return _polynomial(_EXP_SERIES, x - twos * math.log(2)) * power_of_two(twos)


@inlined
def cosine_and_sine(angle: Any) -> tuple[Any, Any]:
    """As exact as the angle itself, for angles up to 10¹²."""
    half = 0.5 * angle - math.pi * nearest_whole(angle * (0.5 / math.pi))
    cosine, sine = _polynomial(_COSINE_SERIES, half * half), half * _polynomial(_SINE_SERIES, half * half)
    return cosine * cosine - sine * sine, 2.0 * sine * cosine
