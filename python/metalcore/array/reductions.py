"""Reductions over any axes. A deferred operand is computed inside the reduction's kernel."""

from __future__ import annotations

import builtins
import functools
import math
from typing import Any

from metalcore.array import elementwise
from metalcore.array.conversion import operand
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import asarray, full
from metalcore.array.kernels import operands
from metalcore.array.manipulation import broadcast_to, diagonal, moveaxis
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType, kind_of
from metalcore.graph.layout import Shape, axes_of, dense, integers
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Fold, Reduce

_WIDEST = {"b": dtypes.int64, "i": dtypes.int64, "u": dtypes.uint64}


@functools.lru_cache(1 << 9)
def _shapes(name: str, shape: Shape, axis: Any, keepdims: bool) -> tuple[Shape, Shape]:
    """The axes to reduce, and the result's shape."""
    over = axes_of(name, axis, len(shape))
    kept = (1 if a in over else n for a, n in enumerate(shape) if keepdims or a not in over)
    return over, tuple(kept)


def _reduce(
    name: str, fold: Fold, x: Array, axis: Any, keepdims: bool, dtype: DType, empty: Any = None
) -> Array:
    """Folds the values of `x`, as `dtype`. `empty` is the result for no values."""
    shape, device = x._layout.shape, x.device
    if axis is not None and type(axis) is not int:
        axis = integers(name, "axes", axis)
    over, kept = _shapes(name, shape, axis, bool(keepdims))
    result = dtypes.int64 if fold.startswith("arg") else dtype
    if not x._layout.size:
        if empty is None and not builtins.all(shape[a] for a in over):
            raise ValueError(f"{name}: expected at least one element to reduce, got shape {shape}")
        return as_scalar(full(kept, empty or 0, result, device=device))

    values = x.astype(dtype, copy=False)
    folded = tuple(extent for place, extent in enumerate(shape) if place not in over)
    made = Array._node(device, Reduce(fold, tuple(sorted(over))), folded, result, values)
    return as_scalar(made._as(dense(kept)))


def _accumulator(x: Array, dtype: Any) -> DType:
    if dtype is not None:
        return dtypes.canonical(dtype)
    return _WIDEST.get(x.dtype.kind, x.dtype)


@memoized
def sum(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The sum. Its rounding error grows with the logarithm of the length."""
    array = operand("sum", x, dtype=dtype)
    return _reduce("sum", "sum", array, axis, keepdims, _accumulator(array, dtype), 0)


@memoized
def prod(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The product."""
    array = operand("prod", x, dtype=dtype)
    return _reduce("prod", "prod", array, axis, keepdims, _accumulator(array, dtype), 1)


@memoized
def max(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The largest value, or NaN if there is one."""
    array = asarray(x)
    return _reduce("max", "max", array, axis, keepdims, array.dtype)


@memoized
def min(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The smallest value, or NaN if there is one."""
    array = asarray(x)
    return _reduce("min", "min", array, axis, keepdims, array.dtype)


amax, amin = max, min


def _place(name: Fold, x: Any, axis: int | None, keepdims: bool) -> Array:
    array = asarray(x)
    if isinstance(axis, tuple | list):
        raise TypeError(f"{name}: expected one axis, got {axis}")
    if array.dtype.kind == "c":
        best = (max if name == "argmax" else min)(array, axis, keepdims=True)
        return _place("argmax", (array == best) | (array != array), axis, keepdims)
    return _reduce(name, name, array, axis, keepdims, array.dtype)


@memoized
def argmax(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The first place of the largest value, or of a NaN."""
    return _place("argmax", x, axis, keepdims)


@memoized
def argmin(x: Any, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The first place of the smallest value, or of a NaN."""
    return _place("argmin", x, axis, keepdims)


@memoized
def all(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Whether no value is zero."""
    return _reduce("all", "min", asarray(x), axis, keepdims, dtypes.bool, True)


@memoized
def any(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Whether some value is not zero."""
    return _reduce("any", "max", asarray(x), axis, keepdims, dtypes.bool, False)


@memoized
def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """How many values are not zero."""
    return _reduce("count_nonzero", "sum", asarray(x, dtypes.bool), axis, keepdims, dtypes.int64, 0)


def _averaging(name: str, x: Array, axis: Any, dtype: Any) -> tuple[int, DType, DType]:
    """The number of terms, and the dtypes of the arithmetic and of the result."""
    count = math.prod(x.shape[each] for each in axes_of(name, axis, x.ndim))
    if dtype is None:
        dtype = x.dtype if kind_of(x.dtype) in "fc" else dtypes.float64
    result = dtypes.canonical(dtype)
    return count, dtypes.result_type(result, dtypes.float32), result


@memoized
def mean(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The arithmetic mean. That of integers is float64."""
    array = operand("mean", x, dtype=dtype)
    count, wide, result = _averaging("mean", array, axis, dtype)
    return (sum(array, axis, wide, keepdims=keepdims) / count).astype(result, copy=False)


def average(
    x: Any,
    /,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The mean, with `weights` of the shape of `x` or of its axes; if `returned`, also their sum."""
    array, weights = operands("average", x, weights)
    axes = axes_of("average", axis, array.ndim)
    sizes = tuple(array.shape[each] for each in axes)
    if weights is None:
        result = mean(array, axis, keepdims=keepdims)
        total = full(result.shape, math.prod(sizes), result.dtype, device=array.device)
        return (result, as_scalar(total)) if returned else result
    if weights.shape != array.shape:
        if axis is None or weights.shape != sizes:
            raise ValueError(
                f"average: expected weights for axis {axis} of {array.shape}, got {weights.shape}"
            )
        weights = moveaxis(weights[..., *[None] * (array.ndim - len(axes))], range(len(axes)), axes)
    weights = broadcast_to(weights.astype(dtypes.result_type(array, weights, 1.0)), array.shape)
    total = sum(weights, axis, keepdims=keepdims)
    result = sum(array * weights, axis, keepdims=keepdims) / total
    return (result, total) if returned else result


def _variance(
    name: str, x: Any, axis: Any, dtype: Any, lost: float, keepdims: bool
) -> tuple[Array, DType]:
    array = operand(name, x, dtype=dtype)
    count, wide, result = _averaging(name, array, axis, dtype)
    centre = mean(array, axis, wide, keepdims=True)
    deviations = array.astype(wide, copy=False) - centre
    squares = elementwise.square(abs(deviations) if wide.kind == "c" else deviations)
    total = sum(squares, axis, keepdims=keepdims)
    return total / float(builtins.max(count - lost, 0)), dtypes.real_part(result)


@memoized
def var(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """The variance, from the deviations about the mean. `ddof` is NumPy's name for `correction`."""
    variance, result = _variance("var", x, axis, dtype, correction or ddof, keepdims)
    return variance.astype(result, copy=False)


@memoized
def std(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """The square root of `var`."""
    variance, result = _variance("std", x, axis, dtype, correction or ddof, keepdims)
    return elementwise.root_of_total(variance).astype(result, copy=False)


@memoized
def ptp(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The largest value less the smallest."""
    return max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)


@memoized
def trace(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    """The sum of a diagonal."""
    return sum(diagonal(operand("trace", x, dtype=dtype), offset, axis1, axis2), -1, dtype)


def nansum(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The sum of what is not NaN."""
    array = operand("nansum", x, dtype=dtype)
    return sum(elementwise.where(array == array, array, False), axis, dtype, keepdims=keepdims)


def nanmean(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The mean of what is not NaN."""
    array = operand("nanmean", x, dtype=dtype)
    _, wide, result = _averaging("nanmean", array, axis, dtype)
    counts = count_nonzero(array == array, axis, keepdims=keepdims).astype(wide)
    return (nansum(array, axis, wide, keepdims=keepdims) / counts).astype(result, copy=False)


def _extreme(name: str, x: Any, axis: Any, keepdims: bool) -> Array:
    array = asarray(x)
    fold: Any = "f" + name[3:] if kind_of(array.dtype) in "fc" else name[3:]
    return _reduce(name, fold, array, axis, keepdims, array.dtype)


def nanmax(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The largest value that is not NaN."""
    return _extreme("nanmax", x, axis, keepdims)


def nanmin(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The smallest value that is not NaN."""
    return _extreme("nanmin", x, axis, keepdims)


def allclose(
    a: Any, b: Any, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(all(elementwise.isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a: Any, b: Any, /, equal_nan: bool = False) -> bool:
    """Whether two arrays have one shape and equal values."""
    if a is None or b is None:
        return a is b
    a, b = operands("array_equal", a, b, floats=dtypes.float64)
    if a.shape != b.shape:
        return False
    same = a == b
    if equal_nan:
        same |= elementwise.isnan(a) & elementwise.isnan(b)
    return bool(all(same))
