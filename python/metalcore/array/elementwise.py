"""Functions of each element. All are deferred, and fuse with what uses them."""

from __future__ import annotations

import math
import operator
from typing import Any, Protocol, overload

import numpy as np

from metalcore import _core
from metalcore.array import conversion
from metalcore.array.core import Array, apply, as_scalar, is_scalar, read_only
from metalcore.array.creation import asarray, zeros_like
from metalcore.array.outputs import deliver
from metalcore.graph import dtypes
from metalcore.graph.dtypes import kind_of
from metalcore.graph.layout import layout_of
from metalcore.graph.memo import memoized
from metalcore.graph.operations import OPERATIONS, fixed_power

_FIXED = frozenset([*(halves / 2 for halves in range(-6, 7)), 4])
"""The exponents that are multiplied out, at about a unit of error for each step."""


class Unary(Protocol):
    def __call__(self, x: Any, /, out: Any = None) -> Array: ...


class Binary(Protocol):
    def __call__(self, x1: Any, x2: Any, /, out: Any = None) -> Array: ...


def _named(function: Any, name: str, operands: int) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`numpy.{name}`, on the device."
    return memoized(function, passed=range(operands))


def _into(out: Any, name: str, *values: Any) -> Array:
    with conversion.meeting(out):
        return deliver(name, apply(OPERATIONS[name], *values), out)


def _unary(name: str) -> Unary:
    operation = OPERATIONS[name]

    def function(x: Any, /, out: Any = None) -> Array:
        return apply(operation, x) if out is None else _into(out, name, x)

    return _named(function, name, 1)  # type: ignore[no-any-return]


def _binary(name: str) -> Binary:
    operation = OPERATIONS[name]

    def function(x1: Any, x2: Any, /, out: Any = None) -> Array:
        return apply(operation, x1, x2) if out is None else _into(out, name, x1, x2)

    return _named(function, name, 2)  # type: ignore[no-any-return]


abs = absolute = _unary("abs")
acos = arccos = _unary("acos")
acosh = arccosh = _unary("acosh")
asin = arcsin = _unary("asin")
asinh = arcsinh = _unary("asinh")
atan = arctan = _unary("atan")
atanh = arctanh = _unary("atanh")
bitwise_invert = invert = _unary("bitwise_invert")
ceil = _unary("ceil")
conj = conjugate = _unary("conj")
cos = _unary("cos")
cosh = _unary("cosh")
exp = _unary("exp")
exp2 = _unary("exp2")
expm1 = _unary("expm1")
fabs = _unary("fabs")
floor = _unary("floor")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
log = _unary("log")
log10 = _unary("log10")
log1p = _unary("log1p")
log2 = _unary("log2")
logical_not = _unary("logical_not")
negative = _unary("negative")
positive = _unary("positive")
reciprocal = _unary("reciprocal")
rint = _unary("rint")
sign = _unary("sign")
signbit = _unary("signbit")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
square = _unary("square")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")

add = _binary("add")
atan2 = arctan2 = _binary("atan2")
bitwise_and = _binary("bitwise_and")
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_or = _binary("bitwise_or")
bitwise_right_shift = _binary("bitwise_right_shift")
bitwise_xor = _binary("bitwise_xor")
copysign = _binary("copysign")
divide = true_divide = _binary("divide")
equal = _binary("equal")
floor_divide = _binary("floor_divide")
fmax = _binary("fmax")
fmin = _binary("fmin")
fmod = _binary("fmod")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
hypot = _binary("hypot")
less = _binary("less")
less_equal = _binary("less_equal")
logaddexp = _binary("logaddexp")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply")
nextafter = _binary("nextafter")
not_equal = _binary("not_equal")
remainder = mod = _binary("remainder")
subtract = _binary("subtract")


@memoized
def pow(x1: Any, x2: Any, /, out: Any = None) -> Array:
    """`x1` to the power `x2`."""
    if isinstance(x1, Array) and isinstance(x2, int | float | np.integer):
        kind = dtypes.result_type(x1, x2)
        if x2 == 2:
            return square(x1.astype(kind, copy=False), out)
        if x2 == 0.5:
            return sqrt(x1.astype(kind, copy=False), out)
        if kind_of(kind) == "f" and x2 in _FIXED:
            op = fixed_power(int(2 * x2), kind)
            return deliver("pow", as_scalar(Array._node(x1.device, op, x1.shape, kind, x1)), out)
        if x2 < 0 and kind.kind in "iu":
            raise ValueError(f"pow: expected a power of at least 0 for {kind}, got {x2}")
    return apply(OPERATIONS["pow"], x1, x2) if out is None else _into(out, "pow", x1, x2)


power = pow


@overload
def where(condition: Any, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Any, x1: Any, x2: Any, /) -> Array: ...
@memoized
def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Any:
    """`x1` where `condition` holds and `x2` elsewhere. With neither, `nonzero(condition)`."""
    if x1 is None and x2 is None:
        return conversion.operand("where", condition).nonzero()
    if type(condition) in dtypes.PYTHON_NUMBERS:
        condition = np.bool(condition)
    choices = conversion.numbers_typed((x1, x2))
    return as_scalar(apply(OPERATIONS["where"], condition, *choices), False)


@memoized
def clip(x: Any, /, min: Any = None, max: Any = None) -> Array:
    """`x` held between two bounds, either of which may be `None`."""
    result = array = conversion.operand("clip", x, min, max)
    if array.dtype.kind in "iu":
        limits = dtypes.iinfo(array)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if min is not None:
        result = maximum(result, min)
    if max is not None:
        result = minimum(result, max)
    return as_scalar(result.copy()) if result is array else result


@memoized
def round(x: Any, /, decimals: int = 0) -> Array:
    """`x` rounded to this many decimals, with ties to even."""
    array = asarray(x)
    if kind_of(array.dtype) in "biu" and decimals >= 0:
        return as_scalar(array.copy())
    if not decimals:
        return rint(array)
    if decimals > 0:
        return rint(array * 10.0**decimals) / 10.0**decimals
    return (rint(array / 10.0**-decimals) * 10.0**-decimals).astype(array.dtype, copy=False)


around = round


def _part(x: Array, which: int) -> Array:
    layout = x._layout
    strides = tuple(2 * stride for stride in layout.strides)
    halves = layout_of(layout.shape, strides, 2 * layout.offset + which)
    return Array(x._cell, halves, dtypes.real_part(x.dtype), x._read_only)


@memoized
def real(x: Any, /) -> Array:
    """A view of the real parts."""
    array = asarray(x)
    part = _part(array, 0) if array.dtype.kind == "c" else array
    return as_scalar(part) if is_scalar(x) else part


@memoized
def imag(x: Any, /) -> Array:
    """A view of the imaginary parts; read-only zeros for a real array."""
    array = asarray(x)
    part = _part(array, 1) if array.dtype.kind == "c" else read_only(zeros_like(array))
    return as_scalar(part) if is_scalar(x) else part


def angle(z: Any, /, deg: bool = False) -> Array:
    """The argument of each complex number."""
    array = asarray(z)
    radians = atan2(imag(array), real(array))
    return rad2deg(radians) if deg else radians


def deg2rad(x: Any, /) -> Array:
    """Degrees as radians."""
    return multiply(x, math.pi / 180)


def rad2deg(x: Any, /) -> Array:
    """Radians as degrees."""
    return multiply(x, 180 / math.pi)


def sinc(x: Any, /) -> Array:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    turned = multiply(x, math.pi)
    # Near 0, the derivative of the quotient would be a small difference of large terms.
    near = abs(turned) < 0.05
    squared, far = square(where(near, turned, 0)), where(near, 1, turned)
    series = 1 - squared / 6 * (1 - squared / 20 * (1 - squared / 42))
    return as_scalar(where(near, series, sin(far) / far))


def root_of_total(total: Array, order: float = 2) -> Array:
    """The last step of a norm or a deviation. At its corner, zero, the derivative is zero."""
    followed = order > 0 and _core.is_differentiated(total)
    safe = where(total == 0, 1, total) if followed else total
    root: Array = sqrt(safe) if order == 2 else safe ** (1 / order)
    return as_scalar(where(total == 0, 0, root)) if followed else root


def isclose(
    a: Any, b: Any, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `a` is within `atol + rtol * abs(b)` of `b`."""
    with dtypes.floats_as(dtypes.float64):
        a, b = conversion.elementwise_operands("isclose", (a, b))
    if dtypes.result_type(b).kind in "biu":
        b = b * 1.0
    # NumPy's functions leave a number on the host, and send an array back here.
    close: Array = (abs(subtract(a, b)) <= atol + rtol * operator.abs(b)) & np.isfinite(b)
    close = close | equal(a, b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


def nan_to_num(
    x: Any, /, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    """`x` with numbers in place of NaNs and infinities: by default 0 and the largest."""
    array = asarray(x)
    if not copy and isinstance(x, Array | np.ndarray) and not is_scalar(x):
        return deliver("nan_to_num", nan_to_num(array, True, nan, posinf, neginf), x)
    if array.dtype.kind == "c":
        result = array.copy()
        for part in (real(result), imag(result)):
            part[...] = nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf)
        return as_scalar(result)
    if kind_of(array.dtype) != "f":
        return as_scalar(array.copy())
    limits = dtypes.finfo(array)
    result = where(array == math.inf, limits.max if posinf is None else posinf, array)
    result = where(array == -math.inf, limits.min if neginf is None else neginf, result)
    return as_scalar(asarray(where(isnan(array), nan, result), array.dtype))
