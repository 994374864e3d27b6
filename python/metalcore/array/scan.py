"""Running sums and products, and the positions of nonzero elements."""

from __future__ import annotations

import math
from typing import Any

from metalcore.array import kernels, scan_launch
from metalcore.array.conversion import operand
from metalcore.array.core import Array
from metalcore.array.creation import astype, empty, full
from metalcore.array.joining import concat, stack
from metalcore.array.manipulation import reshape
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Scan

__all__ = [
    "argwhere",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "flatnonzero",
    "nonzero",
]

_WIDEST = {"b": dtypes.int64, "i": dtypes.int64, "u": dtypes.uint64}


def _accumulate(
    operation: str, given: Any, axis: int | None, dtype: Any, product: bool, initial: bool
) -> Array:
    x = operand(operation, given, dtype=dtype)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{operation}: expected an axis for an array of shape {x.shape}, got None")
    if x.ndim == 0:
        x = reshape(x, (1,))
    axis = axis_of(operation, 0 if axis is None else axis, x.ndim)
    natural = _WIDEST.get(x.dtype.kind, x.dtype)
    target = natural if dtype is None else dtypes.canonical(dtype)
    if target is not natural:
        x = astype(x, target, copy=False)
    if target is dtypes.bool:
        return astype(_accumulate(operation, x, axis, None, product, initial), target)

    if x.size:
        values = x.astype(target, copy=False)
        result = Array._node(
            x.device, Scan("prod" if product else "sum", axis), x.shape, target, values
        )
    else:
        result = empty(x.shape, dtype=target, device=x.device)
    if not initial:
        return result
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return concat([full(shape, int(product), dtype=target, device=x.device), result], axis)


@memoized
def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """Running sums along an axis. Integers are summed in 64 bits unless `dtype` says otherwise."""
    return _accumulate("cumulative_sum", x, axis, dtype, False, bool(include_initial))


@memoized
def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """Running products along an axis, with the dtypes of `cumulative_sum`."""
    return _accumulate("cumulative_prod", x, axis, dtype, True, bool(include_initial))


@memoized
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    """As `cumulative_sum`, but with no axis it runs over the flattened array."""
    x = operand("cumsum", a, dtype=dtype)
    return _accumulate(
        "cumsum", reshape(x, (-1,)) if axis is None else x, axis, dtype, False, False
    )


@memoized
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    """As `cumulative_prod`, but with no axis it runs over the flattened array."""
    x = operand("cumprod", a, dtype=dtype)
    return _accumulate(
        "cumprod", reshape(x, (-1,)) if axis is None else x, axis, dtype, True, False
    )


def flatnonzero(a: Any) -> Array:
    """The positions of the nonzero elements of the flattened array. It waits for their number."""
    (x,) = kernels.operands("flatnonzero", a)
    if x.size == 0:
        return empty((0,), dtype=dtypes.int64, device=x.device)
    mask = kernels.reading(astype(x, dtypes.bool, copy=False))
    found, count = scan_launch.true_positions(mask, x.size)
    return kernels.adopt(found, dtypes.int64, (count,))


def nonzero(x: Any, /) -> tuple[Array, ...]:
    """For each axis, the indices of the nonzero elements, in C order. It waits for their number."""
    (x,) = kernels.operands("nonzero", x)
    if x.ndim == 0:
        raise ValueError("nonzero: expected at least one dimension, got a 0-d array")
    flat = flatnonzero(x)
    if x.ndim == 1:
        return (flat,)
    sizes = [max(size, 1) for size in x.shape]
    return tuple(flat // math.prod(sizes[axis + 1 :]) % sizes[axis] for axis in range(x.ndim))


def argwhere(a: Any) -> Array:
    """The indices of the nonzero elements, one to a row."""
    (x,) = kernels.operands("argwhere", a)
    if x.ndim == 0:
        return empty((flatnonzero(x).size, 0), dtype=dtypes.int64, device=x.device)
    return stack(nonzero(x), axis=1)
