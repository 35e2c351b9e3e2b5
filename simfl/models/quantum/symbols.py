"""Stand-ins for weights, which reveal how each gate's angle depends on them without ever having a value."""

from collections.abc import Callable
from typing import Any, NoReturn

import autoray
import numpy as np
from numpy.typing import NDArray


class NeedsValue(Exception):
    """The circuit asked for a symbol's value, to branch on it or to convert it."""


class Symbol:
    """offset + Σ scale × weight, with `scales` by the weight's index. `flaw` says why it is no such sum."""

    def __init__(self, scales: dict[int, complex], offset: complex = 0.0, flaw: str | None = None) -> None:
        self.scales, self.offset, self.flaw = scales, offset, flaw

    def __add__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = as_symbol(other)
        indices = self.scales | other.scales
        scales = {index: self.scales.get(index, 0.0) + other.scales.get(index, 0.0) for index in indices}
        return Symbol(scales, self.offset + other.offset, self.flaw or other.flaw)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = as_symbol(other)
        if other.scales or other.flaw:
            return self._bent(other)
        scales = {index: scale * other.offset for index, scale in self.scales.items()}
        return Symbol(scales, self.offset * other.offset, self.flaw)

    def __truediv__(self, other: Any) -> Any:
        return self._bent(other) if isinstance(other, Symbol) else self * (1 / other)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def _bent(self, other: Any = None) -> "Symbol":
        return Symbol({}, flaw=self.flaw or getattr(other, "flaw", None) or "is not linear in the weights")

    def _refuse(self, *other: Any) -> NoReturn:
        raise NeedsValue("it branches on the value of a weight or feature, or turns one into a plain number")

    def __getattr__(self, name: str) -> Callable[..., "Symbol"]:
        """NumPy computes `np.sin(symbol)` as `symbol.sin()`."""
        if isinstance(getattr(np, name, None), np.ufunc):
            return self._bent
        raise AttributeError(name)

    __radd__, __rmul__ = __add__, __mul__
    __rtruediv__ = __pow__ = __rpow__ = __mod__ = __floordiv__ = __abs__ = _bent
    __bool__ = __float__ = __int__ = __complex__ = __round__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


# PennyLane's own maths functions then treat a symbol as NumPy would.
autoray.register_backend(Symbol, "numpy")


def as_symbol(value: Any) -> Symbol:
    value = np.asarray(value).item()
    if isinstance(value, Symbol):
        return value
    return Symbol({}, value) if isinstance(value, int | float | complex) else Symbol({}, flaw="is not a number")


def weight_symbols(count: int) -> NDArray[np.object_]:
    return np.array([Symbol({index: 1.0}) for index in range(count)])


def feature_symbols(count: int) -> NDArray[np.object_]:
    """Features as a layer sees them. A table holds one matrix for all samples, so none may reach a gate."""
    return np.array([Symbol({}, flaw="depends on the sample's features") for _ in range(count)])
