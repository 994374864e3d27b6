"""Products, Fourier transforms and sorts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from metalcore.array import fft
from metalcore.array.core import Array
from metalcore.array.creation import arange
from metalcore.array.elementwise import where
from metalcore.array.fft.fourier import Fourier
from metalcore.array.indexing import take_along_axis
from metalcore.array.linalg.products import Product, multiply
from metalcore.array.sort_launch import Search, Select, Sort
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Pad
from metalcore.transforms.rules.movement import along
from metalcore.transforms.rules.table import (
    RESULT,
    Cotangents,
    MappedInputs,
    Rules,
    Tangents,
    TapedNode,
    define,
)
from metalcore.transforms.values import made, shaped


def _adjoint(x: Array) -> Array:
    return x.conj().mT if x.dtype.kind == "c" else x.mT


def _product_vjp(step: TapedNode, g: Array) -> Cotangents:
    left, right = step.inputs
    g, found = g.astype(step.op.dtype, copy=False), list[Array | None]([None, None])
    if left.followed:
        found[0] = multiply(g, _adjoint(step.array(1)))
    if right.followed:
        a = step.array(0)
        if right.layout.size == right.shape[-2] * right.shape[-1]:
            a, g = shaped(a, (-1, a.shape[-1])), shaped(g, (-1, g.shape[-1]))
        # Of a transposed matrix, such as a layer's weight, it is made as that lies in memory.
        if isinstance(right.op, Layout) and right.op.strides[-2] == 1:
            found[1] = _adjoint(multiply(_adjoint(g), a))
        else:
            found[1] = multiply(_adjoint(a), g)
    return found


def _product_jvp(step: TapedNode, tangents: Tangents) -> Array:
    (left, right), unrounded = tangents, step.op.unrounded
    terms = [] if left is None else [multiply(left, step.array(1), unrounded)]
    terms += [] if right is None else [multiply(step.array(0), right, unrounded)]
    return sum(terms[1:], terms[0])


def _product_batch(step: TapedNode, batch: MappedInputs) -> Array:
    a, b = (batch.aligned(number, len(step.shape)) for number in (0, 1))
    return multiply(a, b, step.op.unrounded)


def _resized(x: Array, axis: int, length: int) -> Array:
    if length <= x.shape[axis]:
        return along(x, axis, slice(length))
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    return made(x.device, Pad((0,) * x.ndim, "constant"), shape, x.dtype, x, x.dtype.type(0))


def _fourier_vjp(step: TapedNode, g: Array) -> Cotangents:
    """Each transform's adjoint runs the other way, with the same factor."""
    op = step.op
    norm: Any = {"backward": "forward", "forward": "backward"}.get(op.norm, op.norm)
    adjoint = fft.fft if op.inverse else fft.ifft
    for at, (axis, n) in reversed(list(enumerate(zip(op.axes, op.lengths, strict=True)))):
        g = adjoint(g, n=n, axis=axis, norm=norm)
        if op.kind == "to real" and at == len(op.axes) - 1:
            terms = arange(n // 2 + 1, device=g.device).reshape(-1, *[1] * (g.ndim - axis - 1))
            g = along(g, axis, slice(len(terms)))
            g = where(2 * terms % n == 0, g, 2 * g)
        earlier = [k for k in range(at) if op.axes[k] == axis]
        length = op.lengths[earlier[-1]] if earlier else step.inputs[0].shape[axis]
        g = _resized(
            g, axis, length // 2 + 1 if earlier[-1:] == [0] and op.kind == "from real" else length
        )
    return [g]


def _dense(x: Any) -> Array:
    return x if x.contiguous else x.copy()  # type: ignore[no-any-return]


def _fourier_batch(step: TapedNode, batch: MappedInputs) -> Array:
    op = replace(step.op, axes=tuple(axis + 1 for axis in step.op.axes))
    return made(step.device, op, (batch.size, *step.shape), step.dtype, _dense(batch.inputs[0]))


def _order(step: TapedNode, x: Array, descending: bool) -> Array:
    return made(step.device, Sort(x.dtype, descending, True), x.shape, dtypes.int64, x)


def _sort_vjp(step: TapedNode, g: Array) -> Cotangents:
    ranks = _order(step, _order(step, step.array(0), step.op.descending), False)
    return [take_along_axis(g, ranks, -1)]


def _sort_jvp(step: TapedNode, tangents: Tangents) -> Array:
    return take_along_axis(tangents[0], _order(step, step.array(0), step.op.descending), -1)


def _rows_batch(step: TapedNode, batch: MappedInputs) -> Array:
    return made(step.device, step.op, (batch.size, *step.shape), step.dtype, *batch.inputs)


def _select_vjp(step: TapedNode, g: Array) -> Cotangents:
    """Equal elements share it."""
    found = step.array(0)[..., None, :] == step.result()[..., None]
    shares = g / found.sum(-1).astype(g.dtype)
    return [where(found, shares[..., None], 0).sum(-2), None]


def _select_batch(step: TapedNode, batch: MappedInputs) -> Array:
    shape = batch.size, *step.shape
    return made(step.device, step.op, shape, step.dtype, batch.spread(0), batch.spread(1))


def _search_batch(step: TapedNode, batch: MappedInputs) -> Array:
    return batch.one_by_one(step) if batch.mapped[0] else _rows_batch(step, batch)


define(Product, Rules(_product_vjp, _product_jvp, _product_batch), reads=(2, 1))
define(Fourier, Rules(_fourier_vjp, lambda s, ts: s.again(_dense(ts[0])), _fourier_batch), reads=())
define(Sort, Rules(_sort_vjp, _sort_jvp, _rows_batch), reads=(1,))
define(Select, Rules(_select_vjp, batch=_select_batch), reads=(1 | RESULT,))
define(Search, Rules("its result is integers", batch=_search_batch))
