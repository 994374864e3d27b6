"""Outer and cross products, diagonals and traces, with the Array API's signatures."""

from __future__ import annotations

from typing import Any

from numpy.linalg import LinAlgError

from metalcore.array import conversion, kernels, manipulation, reductions
from metalcore.array.core import Array
from metalcore.array.joining import stack
from metalcore.array.manipulation import moveaxis
from metalcore.graph import layout

__all__ = ["cross", "diagonal", "outer", "trace"]


def matrices(operation: str, x: Any, square: bool = False) -> Array:
    array: Array = kernels.operands(operation, x)[0]
    if array.ndim < 2 or (square and array.shape[-1] != array.shape[-2]):
        wanted = "(..., n, n)" if square else "(..., m, n)"
        raise LinAlgError(f"{operation}: expected a shape {wanted}, got {array.shape}")
    return array


def outer(x1: Any, x2: Any, /) -> Array:
    """The product of each element of one vector with each of another."""
    a, b = kernels.operands("outer", x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: expected two vectors, got shapes {a.shape} and {b.shape}")
    products: Array = a[:, None] * b
    return products


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """Cross products of the 3-vectors along `axis`. The other axes broadcast."""
    a, b = kernels.operands("cross", x1, x2)
    x, y = (moveaxis(v, layout.axis_of("cross", axis, v.ndim), -1) for v in (a, b))
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        raise ValueError(
            f"cross: expected size 3 along axis {axis}, got shapes {a.shape} and {b.shape}"
        )
    layout.common_shape("cross", x.shape, y.shape)
    pairs = (1, 2), (2, 0), (0, 1)
    return stack([x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in pairs], axis=axis)


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A read-only view of each matrix's diagonal; a positive `offset` is above the main one."""
    return manipulation.diagonal(matrices("diagonal", x), offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum of each matrix's diagonal."""
    array = conversion.operand("trace", x, dtype=dtype)
    return reductions.sum(diagonal(matrices("trace", array), offset=offset), axis=-1, dtype=dtype)
