"""Nodes made from arrays as the graph sees them: dense values that never change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from metalcore.array import nodes
from metalcore.array.core import Array
from metalcore.graph.boxes import frame_of
from metalcore.graph.dtypes import DType, kind_of
from metalcore.graph.layout import Layout, Shape, broadcast, dense, layout_of
from metalcore.graph.primitives import CONVERT, Primitive, Scatter, Update
from metalcore.runtime import Device

Value = Any
"""An array, or a NumPy scalar for a number that kernels take as an argument."""


def is_inexact(dtype: DType) -> bool:
    return kind_of(dtype) in "fc"


def made(device: Device, op: Primitive, shape: Shape, dtype: DType, *inputs: Value) -> Array:
    """A node of any primitive."""
    if isinstance(op, Layout):
        return viewed(inputs[0], op, dtype)
    if isinstance(op, Update | Scatter):
        inputs = (_to_overwrite(inputs[0]), *inputs[1:])
    given = [x if isinstance(x, Array) else nodes.number(x, x.dtype) for x in inputs]
    return Array._node(device, op, shape, dtype, *given)


def filled(device: Device, shape: Shape, dtype: DType, value: Any = 0) -> Array:
    return Array._node(device, CONVERT, shape, dtype, nodes.number(value, dtype))


def cell_of(x: Array) -> Array:
    """All that `x` is a view of."""
    return Array(x._cell, x._cell.layout, x._cell.dtype)


def whole(x: Array) -> Array:
    """`x`, or a copy if it is a view."""
    cell = x._cell
    return x if x._layout is cell.layout and x.dtype is cell.dtype else x.copy()


def covers_its_cell(x: Array) -> bool:
    return x.contiguous and x.nbytes == x._cell.layout.size * x._cell.dtype.itemsize


def _to_overwrite(x: Array) -> Array:
    return cell_of(x) if covers_its_cell(x) else x.copy()


def viewed(x: Array, layout: Layout, dtype: DType | None = None) -> Array:
    """The bytes of `x`, taken in C order, at `layout`."""
    dtype = x.dtype if dtype is None else dtype
    start, rest = divmod(x._layout.offset * x.dtype.itemsize, dtype.itemsize)
    if rest or not x.contiguous:
        x, start = x.copy(), 0
    if start:
        layout = layout_of(layout.shape, layout.strides, layout.offset + start)
    return Array(x._cell, layout, dtype)


def shaped(x: Array, shape: Shape) -> Array:
    """A reshape, of which even a scalar's is a view."""
    return x if x.shape == shape else Array(x._cell, x._layout, x.dtype).reshape(shape)


def stretched(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else Array(x._cell, broadcast("grad", x._layout, shape), x.dtype)


def updated(old: Array, region: Layout, value: Value, dtype: DType | None = None) -> Array:
    """`old` with `value` at `region`, which counts elements of `dtype`."""
    dtype = old.dtype if dtype is None else dtype
    same = dtype is old.dtype
    frame = frame_of(region, dense(old.shape if same else (old.nbytes // dtype.itemsize,)))
    result = made(old.device, Update(region), frame.shape, dtype, old, value)
    return viewed(result, dense(old.shape), old.dtype)


def fitted(g: Array, shape: Shape, dtype: DType) -> Array:
    """The cotangent of a value that was broadcast and converted, from that of what it became."""
    if g.dtype.kind == "c" and dtype.kind != "c":
        g = g.real
    if g.shape != shape:
        extra = g.ndim - len(shape)
        axes = [a for a, n in enumerate(g.shape) if n != 1 and (a < extra or shape[a - extra] == 1)]
        wide = dtype if dtype.itemsize > g.dtype.itemsize else g.dtype
        g = shaped(g.sum(tuple(axes), wide) if axes else g, shape)
    return g if g.dtype is dtype else g.astype(dtype)


def separate(arrays: Sequence[Array], others: Sequence[Array] = ()) -> list[Array]:
    """The same values in writable arrays that share nothing with each other or with `others`."""
    seen, result = {x._cell for x in others}, []
    for x in arrays:
        own = x.copy() if x._cell in seen or not covers_its_cell(x) else x
        seen.add(own._cell)
        result.append(Array(own._cell, own._layout, own.dtype))
    return result
