"""Eight samples' numbers as one numba value, so that each operation on them is one vector instruction.

Loops over a few amplitudes are too short for a compiler to vectorise well by itself. A real value is stored
as a row of an array of shape (n, LANES), and a complex one as a row of (n, 2, LANES). Both mix with scalars
under +, − and ×. LLVM splits the vectors on processors whose registers are narrower.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from simfl.models.quantum.arrays import Reals

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
# These allow fused multiply-adds, and still let NaN through.
_FLAGS = ("contract", "reassoc", "nsz")


def aligned_zeros(*shape: int) -> Reals:
    """Make an array of shape (*shape, LANES) whose vectors never straddle two cache lines."""
    spare = np.zeros((math.prod(shape) + 1) * LANES)
    start = -(spare.ctypes.data // spare.itemsize) % LANES
    return spare[start : start + len(spare) - LANES].reshape(*shape, LANES)


class _Lanes(types.Type):
    def __init__(self, parts: int) -> None:
        self.parts = parts
        super().__init__(f"Lanes{parts}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, kind.parts))


_REAL, _COMPLEX = _Lanes(1), _Lanes(2)


def _widest(*kinds: Any) -> _Lanes:
    return _COMPLEX if _COMPLEX in kinds or types.complex128 in kinds else _REAL


def _parts(builder: Any, kind: Any, value: Any) -> list[Any]:
    """Give the real vector and, if there is one, the imaginary vector. A scalar fills every lane."""
    if isinstance(kind, _Lanes):
        return cgutils.unpack_tuple(builder, value, kind.parts)
    scalars = cgutils.unpack_tuple(builder, value, 2) if kind == types.complex128 else [value]
    first = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    vectors = [builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0)) for scalar in scalars]
    return [builder.shuffle_vector(vector, vector, first) for vector in vectors]


def _lowering(emit: Callable[..., list[Any]]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_parts(builder, *operand) for operand in zip(signature.args, values, strict=True)]
        parts = emit(builder, *operands)
        if isinstance(signature.return_type, _Lanes):
            return cgutils.pack_array(builder, parts)
        return cgutils.make_anonymous_struct(builder, parts) if len(parts) == 2 else parts[0]

    return lower


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, operands, fastmath=_FLAGS)


def _add(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    sums = [builder.fadd(x, y, flags=_FLAGS) for x, y in zip(a, b, strict=False)]
    return sums + a[len(sums) :] + b[len(sums) :]


def _subtract(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    return _add(builder, a, [builder.fneg(part, flags=_FLAGS) for part in b])


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    terms = [builder.fmul(x, y, flags=_FLAGS) for x in a for y in b]
    if len(terms) < 4:
        return terms
    return _subtract(builder, terms[:1], terms[3:]) + _add(builder, terms[1:2], terms[2:3])


def _divide(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    [divisor] = b
    return [builder.fdiv(part, divisor) for part in a]


def _exceeds(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    """`a > b` is 1.0 or 0.0 in each lane."""
    return [builder.select(builder.fcmp_ordered(">", a[0], b[0]), _VECTOR([1.0] * LANES), _VECTOR(None))]


def _define_operator(symbol: Any, emit: Callable[..., list[Any]]) -> None:
    def result(a: Any, b: Any) -> _Lanes | None:
        known = {a, b} <= {_REAL, _COMPLEX, types.float64, types.complex128}
        return _widest(a, b) if known and {a, b} & {_REAL, _COMPLEX} else None

    type_callable(symbol)(lambda context: result)
    for pair in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(symbol, *pair)(_lowering(emit))


_define_operator(operator.add, _add)
_define_operator(operator.sub, _subtract)
_define_operator(operator.mul, _multiply)
_define_operator(operator.truediv, _divide)
_define_operator(operator.gt, _exceeds)


@intrinsic
def spread(typing: Any, scalar: Any) -> Any:
    """Put a float or a complex number in every lane."""
    return _widest(scalar)(scalar), _lowering(lambda builder, parts: parts)


@intrinsic
def conjugate(typing: Any, z: Any) -> Any:
    return z(z), _lowering(lambda builder, parts: [parts[0], builder.fneg(parts[1], flags=_FLAGS)])


@intrinsic
def join(typing: Any, real: Any, imaginary: Any) -> Any:
    return _COMPLEX(real, imaginary), _lowering(lambda builder, first, second: first + second)


@intrinsic
def real_part(typing: Any, z: Any) -> Any:
    return _REAL(z), _lowering(lambda builder, parts: parts[:1])


@intrinsic
def imaginary_part(typing: Any, z: Any) -> Any:
    return _REAL(z), _lowering(lambda builder, parts: parts[1:])


@intrinsic
def squared_modulus(typing: Any, z: Any) -> Any:
    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        return _add(builder, *(_multiply(builder, [part], [part]) for part in parts))

    return _REAL(z), _lowering(emit)


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """Take the larger of two real values, lane by lane; NaN where the first is."""

    def emit(builder: Any, x: list[Any], y: list[Any]) -> list[Any]:
        return [builder.select(builder.fcmp_ordered("<", x[0], y[0]), y[0], x[0])]

    return _REAL(a, b), _lowering(emit)


@intrinsic
def nearest_whole(typing: Any, x: Any) -> Any:
    return x(x), _lowering(lambda builder, parts: [_call(builder, "rint", _VECTOR, parts[0])])


@intrinsic
def power_of_two(typing: Any, whole: Any) -> Any:
    """Raise 2 to a whole power from −1022 to 1023, written straight into the exponent's bits."""

    def emit(builder: Any, parts: list[Any]) -> list[Any]:
        low_bits = builder.bitcast(builder.fadd(parts[0], _VECTOR([2.0**52 + 1023] * LANES)), _INTEGERS)
        return [builder.bitcast(builder.shl(low_bits, _INTEGERS([52] * LANES)), _VECTOR)]

    return whole(whole), _lowering(emit)


def _reduction(name: str, start: float) -> Callable[..., Any]:
    double = ir.DoubleType()
    return _lowering(
        lambda builder, parts: [_call(builder, f"vector.reduce.{name}", double, double(start), x) for x in parts]
    )


@intrinsic
def lane_sum(typing: Any, x: Any) -> Any:
    return (types.float64 if x == _REAL else types.complex128)(x), _reduction("fadd", 0.0)


@intrinsic
def lane_product(typing: Any, real: Any) -> Any:
    return types.float64(real), _reduction("fmul", 1.0)


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    kind, parts = signature.args[0], signature.args[0].ndim - 1
    data = builder.bitcast(context.make_array(kind)(context, builder, values[0]).data, _VECTOR.as_pointer())
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    first = builder.gep(data, [builder.mul(row, row.type(parts))])
    return [builder.gep(first, [row.type(part)]) for part in range(parts)]


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Read one row of a contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values)
        return cgutils.pack_array(builder, [builder.load(place, align=8) for place in places])

    return _Lanes(array.ndim - 1)(array, row), lower


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """Write one row of a contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values)
        for part, place in zip(_parts(builder, value, values[2]), places, strict=True):
            builder.store(part, place, align=8)
        return context.get_dummy_value()

    return types.none(array, row, value), lower
