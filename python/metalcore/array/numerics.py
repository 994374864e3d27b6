"""Elementwise functions that are composed of others. `ufuncs.py` gives them NumPy's keywords."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from metalcore.array import conversion
from metalcore.array import elementwise as ew
from metalcore.array.core import Array, apply, as_scalar
from metalcore.graph import dtypes
from metalcore.graph.operations import OPERATIONS


def _in_loop(model: np.ufunc, *given: Any) -> list[Array]:
    """The operands in the dtypes in which NumPy's function takes them."""
    arrays = conversion.operands(model.__name__, *given)
    weak = not all(type(each) in dtypes.PYTHON_NUMBERS for each in given)
    types = [
        type(each) if weak and type(each) in (int, float, complex) else array.dtype
        for each, array in zip(given, arrays, strict=True)
    ]
    stand_ins, short = dtypes.stand_ins(types)
    try:
        loop = model.resolve_dtypes((*stand_ins, *[None] * model.nout))
    except TypeError:
        got = " and ".join(str(array.dtype) for array in arrays)
        raise TypeError(f"{model.__name__}: expected dtypes it is defined for, got {got}") from None
    kinds = (short if kind == dtypes.float16 else kind for kind in loop)
    return [array.astype(kind, copy=False) for array, kind in zip(arrays, kinds, strict=False)]


def widened(x: Array) -> Array:
    """A float in at least 32 bits."""
    return x.astype(dtypes.result_type(x, dtypes.float32), copy=False)


def cbrt(x: Any) -> Array:
    (x,) = _in_loop(np.cbrt, x)
    size = ew.abs(widened(x))
    root = ew.pow(size, 1 / 3)
    root = root - (root - size / (root * root)) / 3
    root = ew.copysign(ew.where(ew.isfinite(root), root, size), x)
    return root.astype(x.dtype, copy=False)


def float_power(x1: Any, x2: Any) -> Array:
    with dtypes.floats_as(dtypes.float64):
        return ew.pow(*_in_loop(np.float_power, x1, x2))


def heaviside(x1: Any, x2: Any) -> Array:
    x, at_zero = _in_loop(np.heaviside, x1, x2)
    return as_scalar(ew.where(x == 0, at_zero, ew.where(ew.isnan(x), x, x > 0)))


def logaddexp2(x1: Any, x2: Any) -> Array:
    given = _in_loop(np.logaddexp2, x1, x2)
    a, b = map(widened, given)
    gap = ew.where(a == b, 0, -ew.abs(a - b))
    total = ew.maximum(a, b) + ew.log1p(ew.exp2(gap)) / math.log(2)
    return total.astype(given[0].dtype, copy=False)


def gcd(x1: Any, x2: Any) -> Array:
    return apply(OPERATIONS["gcd"], x1, x2)


def lcm(x1: Any, x2: Any) -> Array:
    a, b = _in_loop(np.lcm, x1, x2)
    return ew.abs(a) // gcd(a, b) * ew.abs(b)


def divmod(x1: Any, x2: Any) -> tuple[Array, Array]:
    return ew.floor_divide(x1, x2), ew.remainder(x1, x2)


def modf(x: Any) -> tuple[Array, Array]:
    (x,) = _in_loop(np.modf, x)
    whole = ew.trunc(x)
    return ew.copysign(ew.where(ew.isinf(x), 0, x - whole), x), whole


def _format(x: Array) -> tuple[int, int, dtypes.DType]:
    """The bits of the fraction, the exponent's bias, and the integers of the same width."""
    info = np.finfo(x.dtype)
    return info.nmant, info.maxexp - 1, dtypes.canonical(f"i{x.itemsize}")


def ldexp(x1: Any, x2: Any) -> Array:
    x, power = _in_loop(np.ldexp, x1, x2)
    result = widened(x)
    bits, bias, integer = _format(result)
    power = ew.clip(power, -3 * (bias - 1), 3 * (bias - 1)).astype(integer)
    # The smallest step goes first, so that only one rounds a subnormal result.
    last = ew.clip(power, 1 - bias, bias)
    middle = ew.clip(power - last, 1 - bias, bias)
    for step in (power - last - middle, middle, last):
        result = result * ((step + bias) << bits).view(result.dtype)
    return result.astype(x.dtype, copy=False)


def frexp(x: Any) -> tuple[Array, Array]:
    (x,) = _in_loop(np.frexp, x)
    wide = widened(x)
    bits, bias, integer = _format(wide)
    small = ew.abs(wide) < np.finfo(wide.dtype).smallest_normal
    pattern = ew.where(small, wide * 2.0**bits, wide).view(integer)
    field = (2 * bias + 1) << bits
    exponent = ((pattern & field) >> bits) - (bias - 1) - ew.where(small, bits, 0)
    fraction = ((pattern & ~field) | (bias - 1) << bits).view(wide.dtype)
    plain = ew.isfinite(x) & (x != 0)
    return (
        as_scalar(ew.where(plain, fraction.astype(x.dtype), x)),
        as_scalar(ew.where(plain, exponent, 0).astype(dtypes.int32)),
    )


def spacing(x: Any) -> Array:
    (x,) = _in_loop(np.spacing, x)
    away = ew.where(x < 0, -math.inf, math.inf).astype(x.dtype)
    gap: Array = ew.nextafter(x, math.inf if x.dtype is dtypes.float16 else away) - x
    return gap


def bitwise_count(x: Any) -> Array:
    (x,) = _in_loop(np.bitwise_count, x)
    v = ew.abs(x).view(f"u{x.itemsize}").astype(dtypes.uint64)
    v = v - ((v >> 1) & 0x5555555555555555)
    v = (v & 0x3333333333333333) + ((v >> 2) & 0x3333333333333333)
    v = (v + (v >> 4)) & 0x0F0F0F0F0F0F0F0F
    return (v * 0x0101010101010101 >> 56).astype(dtypes.uint8)
