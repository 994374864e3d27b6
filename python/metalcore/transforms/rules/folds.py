"""Reductions and running folds. Equal extremes share a derivative, and zeros need no division."""

from __future__ import annotations

from metalcore.array.core import Array
from metalcore.array.creation import arange
from metalcore.array.elementwise import isnan, where
from metalcore.array.manipulation import moveaxis
from metalcore.array.scatter_fold import scatter_fold
from metalcore.graph import dtypes
from metalcore.graph.layout import Shape
from metalcore.graph.primitives import Gather, Pad, Reduce, Scan
from metalcore.transforms.rules.movement import along
from metalcore.transforms.rules.table import (
    READS,
    Cotangents,
    MappedInputs,
    Rules,
    Tangents,
    TapedNode,
    define,
)
from metalcore.transforms.values import filled, made, shaped, stretched


def _shifted(x: Array, axis: int, steps: int, fill: int) -> Array:
    before = tuple(steps if a == axis else 0 for a in range(x.ndim))
    kept = along(x, axis, slice(x.shape[axis] - steps))
    return made(x.device, Pad(before, "constant"), x.shape, x.dtype, kept, x.dtype.type(fill))


def _reversed(x: Array, axis: int) -> Array:
    return along(x, axis, slice(None, None, -1))


def _products_before(x: Array, axis: int) -> Array:
    return _shifted(x.cumprod(axis), axis, 1, 1) if x.shape[axis] > 1 else where(True, 1, x)


def _recurrence(factors: Array, terms: Array, axis: int) -> Array:
    """`s[i] = factors[i] * s[i - 1] + terms[i]`, by doubling."""
    span = 1
    while span < terms.shape[axis]:
        terms = terms + factors * _shifted(terms, axis, span, 0)
        factors = factors * _shifted(factors, axis, span, 1)
        span *= 2
    return terms


def _kept(step: TapedNode) -> Shape:
    return tuple(1 if a in step.op.axes else n for a, n in enumerate(step.inputs[0].shape))


def _weights(step: TapedNode) -> Array:
    """The derivative of a reduction by each of its terms."""
    x, axes = step.array(0), step.op.axes
    if step.op.fold == "prod":
        last = tuple(range(x.ndim - len(axes), x.ndim))
        moved = moveaxis(x, axes, last)
        rows, axis = shaped(moved, (*step.shape, -1)), len(step.shape)
        after = _reversed(_products_before(_reversed(rows, axis), axis), axis)
        return moveaxis(shaped(_products_before(rows, axis) * after, moved.shape), last, axes)
    extreme = shaped(step.result(), _kept(step))
    chosen = (x == extreme) | (isnan(x) & isnan(extreme))
    wide = dtypes.result_type(dtypes.real_part(x.dtype), dtypes.float32)
    return where(chosen, (1 / chosen.sum(axes, wide, keepdims=True)).astype(x.dtype), 0)


def _reduce_vjp(step: TapedNode, g: Array) -> Cotangents:
    g = stretched(shaped(g, _kept(step)), step.inputs[0].shape)
    if step.op.fold == "sum":
        return [g]
    weights = _weights(step)
    return [g * weights.conj() if step.op.fold == "prod" else where(weights == 0, 0, g * weights)]


def _reduce_jvp(step: TapedNode, tangents: Tangents) -> Array:
    (t,) = tangents
    if step.op.fold == "sum":
        return step.again(t)
    return (_weights(step) * t).sum(step.op.axes)


def _reduce_batch(step: TapedNode, batch: MappedInputs) -> Array:
    op = Reduce(step.op.fold, tuple(axis + 1 for axis in step.op.axes))
    return made(step.device, op, (batch.size, *step.shape), step.dtype, *batch.inputs)


def _holders(step: TapedNode) -> Array:
    """The flat place of each running extreme. Of equal ones it is the last, as in PyTorch."""
    x, extremes = step.array(0), step.result()
    holds = (x == extremes) | (isnan(x) & isnan(extremes))
    places = where(holds, shaped(arange(x.size, device=x.device), x.shape), 0)
    return made(x.device, Scan("max", step.op.axis), x.shape, dtypes.int64, places)


def _scan_vjp(step: TapedNode, g: Array) -> Cotangents:
    axis = step.op.axis
    if step.op.fold == "sum" or step.shape[axis] == 1:
        return [_reversed(_reversed(g, axis).cumsum(axis), axis)]
    if step.op.fold != "prod":
        old, places = filled(g.device, (g.size,), g.dtype), shaped(_holders(step), (-1,))
        return [shaped(scatter_fold("sum", old, places, shaped(g, (-1,))), step.shape)]
    x = step.array(0).conj()
    later = _recurrence(_shifted(_reversed(x, axis), axis, 1, 1), _reversed(g, axis), axis)
    return [_reversed(later, axis) * _products_before(x, axis)]


def _scan_jvp(step: TapedNode, tangents: Tangents) -> Array:
    if step.op.fold == "sum":
        return step.again(*tangents)
    (t,) = tangents
    assert t is not None
    if step.op.fold != "prod":
        return made(t.device, Gather(0), step.shape, t.dtype, shaped(t, (-1,)), _holders(step))
    x, axis = step.array(0), step.op.axis
    return _recurrence(x, _products_before(x, axis) * t, axis)


def _scan_batch(step: TapedNode, batch: MappedInputs) -> Array:
    op = Scan(step.op.fold, step.op.axis + 1)
    return made(step.device, op, (batch.size, *step.shape), step.dtype, *batch.inputs)


define(Reduce, Rules(_reduce_vjp, _reduce_jvp, _reduce_batch))
define(Scan, Rules(_scan_vjp, _scan_jvp, _scan_batch))
READS["sum"] = (0b10,) * 3  # The places of a scatter, and no terms.
READS["fmax"] = READS["fmin"] = (-1,) * 3  # Folds have these names too.
