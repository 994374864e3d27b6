"""Sums of products. Each is a batch of matrix products over views of its operands."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from metalcore.array import elementwise as ew
from metalcore.array import kernels
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import zeros
from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import (
    BATCH_AXES,
    LARGEST_AXIS,
    Numbers,
    Operand,
    is_aligned,
    results,
)
from metalcore.array.manipulation import broadcast_to, moveaxis, permute_dims, reshape
from metalcore.array.nodes import contexts
from metalcore.array.view import SCALAR
from metalcore.graph import dtypes, layout
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Launcher, Reduce, Summing, interned
from metalcore.runtime import Device

__all__ = ["dot", "inner", "matmul", "tensordot", "vdot", "vecdot"]

_SHORT = 4
"""Products of matrices as small as this are written out."""
_LAUNCH, _BEHIND_VENDOR = 1e7, 0.01
"""In the time that a byte takes to move: a second kernel, and what our multiply-add takes longer
than the vendor's."""
_TOTAL, _ONE = interned(Reduce("sum", (0,))), layout.dense(())
_Problem = tuple[Numbers, tuple[int, int, int], Shape, Operand, Operand]


def promoted(operation: str, a: Any, b: Any) -> tuple[Array, Array]:
    a, b = kernels.operands(operation, a, b)
    if a.dtype is b.dtype:
        return a, b
    dtype = dtypes.result_type(a, b)
    return a.astype(dtype, copy=False), b.astype(dtype, copy=False)


def _batch_axes(a: Layout, b: Layout) -> list[tuple[int, int, int]]:
    """The size and the two strides of as few axes as walk the batch, innermost first."""
    batch = layout.common_shape("matmul", a.shape[:-2], b.shape[:-2])
    strides = [layout.stretched(x, batch + x.shape[-2:])[:-2] for x in (a, b)]
    axes: list[tuple[int, int, int]] = []
    for size, left, right in reversed(list(zip(batch, *strides, strict=True))):
        if axes and (left, right) == (axes[-1][0] * axes[-1][1], axes[-1][0] * axes[-1][2]):
            axes[-1] = axes[-1][0] * size, *axes[-1][1:]
        elif size > 1:
            axes.append((size, left, right))
    return axes


@dataclass(frozen=True, slots=True)
class Product(Summing):
    """Stacks of matrices, (..., n, k) by (..., k, m), whose leading axes broadcast. Neither is
    empty. `multiply` makes one."""

    dtype: DType
    """Of both inputs."""
    unrounded: bool = False
    """Whether the result is the float32 sums of 16-bit floats."""
    rival: int = 0
    """Which shape of block it takes, where tuning found a better one than the first."""
    name: ClassVar[str] = "matmul"
    strided: ClassVar[bool] = True

    def _problem(self, device: Device, a: Layout, b: Layout) -> _Problem:
        (rows, depth), columns = a.shape[-2:], b.shape[-1]
        row_stride, depth_stride = a.strides[-2:]
        axes = _batch_axes(a, b)
        # Matrices that share their right operand are the rows of one product.
        shared = axes and axes[0][2] == 0 and rows * axes[0][0] <= LARGEST_AXIS
        if shared and (rows == 1 or axes[0][1] == rows * row_stride):
            size, stride, _ = axes.pop(0)
            rows, row_stride = rows * size, stride if rows == 1 else row_stride
        sizes, left, right = zip(*axes, strict=True) if axes else ((), (), ())
        numbers = gemm.numbers_of(device, self.dtype)
        return (
            numbers.unrounded if self.unrounded else numbers,
            (rows, columns, depth),
            sizes,
            Operand(row_stride, depth_stride, left, is_aligned(a.offset, self.dtype)),
            Operand(b.strides[-1], b.strides[-2], right, is_aligned(b.offset, self.dtype)),
        )

    def column_axis(self, device: Device, inputs: Sequence[Layout]) -> int | None:
        problem = numbers, (rows, columns, depth), batch, *_ = self._problem(device, *inputs)
        sums = rows * columns * math.prod(batch)
        saved = _LAUNCH + 2 * sums * numbers.result_bytes
        lost = sums * depth * _BEHIND_VENDOR
        if numbers.sum != "float" or (lost > saved and gemm.by_vendor(device, *problem)):
            return None
        return max(len(x.shape) for x in inputs) - 1

    def rivals(self, device: Device, inputs: Sequence[Layout]) -> Sequence[Product]:
        problem = self._problem(device, *inputs)
        if self.column_axis(device, inputs) is None and gemm.by_vendor(device, *problem):
            return ()
        return [replace(self, rival=n + 1) for n in range(gemm.rivals(device, *problem))]

    def launcher(self, device: Device, inputs: Sequence[Layout], epilogue: str = "") -> Launcher:
        run = gemm.plan(device, *self._problem(device, *inputs), epilogue, self.rival)
        left, right = (x.offset for x in inputs)
        return lambda buffers, numbers: run(
            buffers[0], left, buffers[1], right, results(buffers[2:], numbers)
        )


def _summed(a: Array, b: Array) -> Array:
    """The unrounded product by its definition, which fuses with what is around it."""
    if a.dtype is dtypes.bool:
        return (a[..., None] & b[..., None, :, :]).any(-2)
    wide = dtypes.result_type(a, dtypes.float32) if dtypes.kind_of(a.dtype) == "f" else a.dtype
    terms = a.astype(wide, copy=False)[..., None] * b.astype(wide, copy=False)[..., None, :, :]
    return terms.sum(-2, wide)


def multiply(a: Array, b: Array, unrounded: bool = False) -> Array:
    """The product of stacks of matrices of one dtype, whose shapes agree. With `unrounded`, 16-bit
    floats give their float32 sums."""
    batch = layout.common_shape("matmul", a.shape[:-2], b.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    unrounded = unrounded and a.dtype in (dtypes.float16, dtypes.bfloat16)
    shape, dtype = (*batch, rows, columns), dtypes.float32 if unrounded else a.dtype
    if not a.size or not b.size:
        return zeros(shape, dtype=dtype, device=a.device)
    # A product with a vector does one operation for each element that it loads, as a sum does.
    with_vector = max(rows, columns) == 1 or (min(rows, columns) == 1 and a.itemsize >= 4)
    if with_vector or (depth <= _SHORT and min(rows, columns) <= _SHORT):
        return _summed(a, b).astype(dtype, copy=False)
    if max(rows, columns, depth, math.prod(batch)) > LARGEST_AXIS:
        raise ValueError(
            f"matmul: expected at most {LARGEST_AXIS} rows, columns, terms in a sum and matrices, "
            f"got shapes {a.shape} and {b.shape}"
        )
    # The compiler may store either view before it is read.
    layouts = itertools.product(*((x._layout, layout.dense(x.shape)) for x in (a, b)))
    if any(len(_batch_axes(*pair)) > BATCH_AXES for pair in layouts):
        a, b = (broadcast_to(x, batch + x.shape[-2:]).copy() for x in (a, b))
    return Array._node(a.device, Product(a.dtype, unrounded), shape, dtype, a, b)


def _shape(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise ValueError(f"matmul: expected at least one dimension, got shapes {a} and {b}")
    if a[-1] != b[-min(len(b), 2)]:
        raise ValueError(f"matmul: expected shapes (..., n, k) and (..., k, m), got {a} and {b}")
    try:
        batch = layout.common_shape("matmul", a[:-2], b[:-2])
    except ValueError:
        raise ValueError(f"matmul: expected batches that broadcast, got {a} and {b}") from None
    return batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def _are_vectors(a: Any, b: Any) -> bool:
    """Of one length and one dtype, in which they are also summed. Loops over slices take many."""
    if type(a) is not Array or type(b) is not Array or a.dtype is not b.dtype:
        return False
    shape = a._layout.shape
    return len(shape) == 1 and shape == b._layout.shape != (0,) and a.dtype.itemsize >= 4


def _sum_of_products(a: Array, b: Array) -> Array:
    terms = a * b
    total = contexts[a._cell.device].make(_TOTAL, _ONE, a.dtype, (terms,))
    return Array(total, _ONE, a.dtype, SCALAR)


@memoized
def matmul(x1: Any, x2: Any, /) -> Array:
    """The matrix product, over leading axes that broadcast. 16-bit floats are summed in float32."""
    if _are_vectors(x1, x2):
        return _sum_of_products(x1, x2)
    a, b = promoted("matmul", x1, x2)
    shape = _shape(a.shape, b.shape)
    product = multiply(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return as_scalar(product.reshape(shape))


def _contract(operation: str, a: Array, b: Array, a_axes: Any, b_axes: Any) -> Array:
    left, right = (
        layout.axes_of(operation, a_axes, a.ndim),
        layout.axes_of(operation, b_axes, b.ndim),
    )
    summed = [a.shape[axis] for axis in left]
    if summed != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"{operation}: expected equal sizes along axes {left} and {right}, got shapes "
            f"{a.shape} and {b.shape}"
        )
    a = permute_dims(a, (*(axis for axis in range(a.ndim) if axis not in left), *left))
    b = permute_dims(b, (*right, *(axis for axis in range(b.ndim) if axis not in right)))
    rows, columns = a.shape[: a.ndim - len(left)], b.shape[len(right) :]
    a = reshape(a, (math.prod(rows), math.prod(summed)))
    b = reshape(b, (math.prod(summed), math.prod(columns)))
    return multiply(a, b).reshape(rows + columns)


@memoized
def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Array:
    """Sums over a pair of lists of axes, or over the last `axes` of `x1` and the first of `x2`."""
    a, b = promoted("tensordot", x1, x2)
    if isinstance(axes, tuple | list):
        if len(axes) != 2:
            raise ValueError(f"tensordot: expected a count or two lists of axes, got {axes}")
        return _contract("tensordot", a, b, *axes)
    count = operator.index(axes)
    if not 0 <= count <= min(a.ndim, b.ndim):
        raise ValueError(
            f"tensordot: expected from 0 to {min(a.ndim, b.ndim)} axes for shapes {a.shape} and "
            f"{b.shape}, got {count}"
        )
    return _contract("tensordot", a, b, range(-count, 0), range(count))


@memoized
def dot(a: Any, b: Any) -> Array:
    """NumPy's `dot`: a sum over the last axis of `a` and the last but one, or only, axis of `b`."""
    if _are_vectors(a, b):
        return _sum_of_products(a, b)
    x, y = promoted("dot", a, b)
    if not x.ndim or not y.ndim:
        return x * y
    if y.ndim <= 2 and x.shape[-1] == y.shape[0]:
        return matmul(x, y)
    return _contract("dot", x, y, -1, -min(y.ndim, 2))


@memoized
def inner(a: Any, b: Any, /) -> Array:
    """A sum over the last axis of each."""
    x, y = promoted("inner", a, b)
    return as_scalar(_contract("inner", x, y, -1, -1)) if x.ndim and y.ndim else x * y


def conjugate(x: Array) -> Array:
    return ew.conj(x) if dtypes.kind_of(x.dtype) == "c" else x


@memoized
def vdot(a: Any, b: Any, /) -> Array:
    """The dot product of the flattened arrays, the first conjugated."""
    x, y = promoted("vdot", a, b)
    return as_scalar(_contract("vdot", reshape(conjugate(x), (-1,)), reshape(y, (-1,)), 0, 0))


@memoized
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """Dot products along `axis`, with `x1` conjugated. The other axes broadcast."""
    a, b = promoted("vecdot", x1, x2)
    x, y = (moveaxis(v, layout.axis_of("vecdot", axis, v.ndim), -1) for v in (conjugate(a), b))
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"vecdot: expected equal sizes along axis {axis}, got shapes {a.shape} and {b.shape}"
        )
    batch = layout.common_shape("vecdot", x.shape[:-1], y.shape[:-1])
    return as_scalar(multiply(x[..., None, :], y[..., None]).reshape(batch))
