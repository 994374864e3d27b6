"""Views, writes to views, padding and joining. All are linear."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.graph.boxes import box_of, frame_of
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, dense, layout_of, picked
from metalcore.graph.primitives import Concatenate, Pad, Update
from metalcore.transforms.rules.table import (
    Cotangents,
    Entry,
    MappedInputs,
    NoDerivative,
    Rules,
    Tangents,
    TapedNode,
    define,
)
from metalcore.transforms.values import filled, made, shaped, updated, viewed


def _count(entry: Entry, dtype: DType) -> int:
    return entry.layout.size * entry.dtype.itemsize // dtype.itemsize


def check_reinterpretation(step: TapedNode) -> None:
    """Only the parts of complex numbers can be read as another dtype."""
    source = step.inputs[0].dtype
    if dtypes.real_part(source) is not dtypes.real_part(step.dtype):
        raise NoDerivative(f"it reads the bits of {source} as {step.dtype}")


def along(x: Array, axis: int, part: slice) -> Array:
    return x[(slice(None),) * axis + (part,)]


@lru_cache(1 << 10)
def _rising(view: Layout) -> tuple[Layout, Shape, tuple[slice, ...]]:
    """The same elements in the order of memory, with the axes and reversals that lead there."""
    order = tuple(sorted(range(len(view.shape)), key=lambda a: -abs(view.strides[a])))
    view = picked(view, order)
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in view.strides)
    return layout_of(view.shape, tuple(map(abs, view.strides)), view.span()[0]), order, flips


@lru_cache(1 << 10)
def _overlapping_axis(view: Layout) -> int | None:
    """Of a rising view in which positions share an element, as sliding windows do."""
    reach, inner = 0, []
    for axis in reversed(range(len(view.shape))):
        if view.shape[axis] > 1:
            inner.append(axis)
            if view.strides[axis] <= reach:
                return min(inner[-2:], key=view.shape.__getitem__)
            reach += (view.shape[axis] - 1) * view.strides[axis]
    return None


@lru_cache(1 << 10)
def _as_padding(view: Layout, whole: Layout) -> tuple[Shape, Shape, Pad] | None:
    """For a block of at least a quarter of the whole: its shape and the whole's, and the padding between.

    A sum of padded blocks is one kernel, where updates would be one each.
    """
    frame = frame_of(view, whole)
    box = box_of(view, frame.shape) if 4 * view.size >= whole.size else None
    if not box or not box.is_one_to_one() or any(move and move[1] != 1 for move in box.moves):
        return None
    inner = [1] * len(frame.shape)
    for move, extent in zip(box.moves, view.shape, strict=True):
        if move:
            inner[move[0]] = extent
    return tuple(inner), frame.shape, Pad(box.corner, "constant")


def _added(source: Entry, view: Layout, g: Array, total: Array | None) -> Array:
    """`total`, which is like `source`, with `g` added at a rising view."""
    if (axis := _overlapping_axis(view)) is not None:
        shape = (*view.shape[:axis], 1, *view.shape[axis + 1 :])
        for n in range(view.shape[axis]):
            part = layout_of(shape, view.strides, view.offset + n * view.strides[axis])
            total = _added(source, part, along(g, axis, slice(n, n + 1)), total)
        assert total is not None
        return total
    same = g.dtype is source.dtype
    whole = source.layout if same else dense((_count(source, g.dtype),))
    if view.size == whole.size:
        term = shaped(g, source.shape) if same else viewed(g, source.layout, source.dtype)
    elif same and (padding := _as_padding(view, whole)):
        inner, outer, op = padding
        padded = made(g.device, op, outer, g.dtype, shaped(g, inner), g.dtype.type(0))
        term = shaped(padded, source.shape)
    elif total is None:
        return updated(filled(g.device, source.shape, source.dtype), view, g, g.dtype)
    else:
        total = total if total.contiguous else total.copy()
        return updated(total, view, viewed(total, view, g.dtype) + g, g.dtype)
    return term if total is None else total + term


def _view_vjp(step: TapedNode, g: Array) -> Cotangents:
    check_reinterpretation(step)
    view: Layout = step.op
    if view.repeats():
        axes = tuple(a for a, stride in enumerate(view.strides) if not stride)
        g = g.sum(axes, keepdims=True)
        view = layout_of(g.shape, view.strides, view.offset)
    if not view.contiguous:
        view, order, flips = _rising(view)
        g = g.transpose(order)[flips]
    else:
        view = layout_of(view.shape, dense(view.shape).strides, view.offset)
    return [partial(_added, step.inputs[0], view, g)]


def _view_jvp(step: TapedNode, tangents: Tangents) -> Array:
    check_reinterpretation(step)
    return step.again(*tangents)


def batched_region(region: Layout, size: int, stride: int) -> Layout:
    return layout_of((size, *region.shape), (stride, *region.strides), region.offset)


def _view_batch(step: TapedNode, batch: MappedInputs) -> Array:
    view = batched_region(step.op, batch.size, _count(step.inputs[0], step.dtype))
    return viewed(batch.inputs[0], view, step.dtype)


def _part(g: Array, region: Layout) -> Array:
    """A small part is copied, so that it does not keep all of `g` from being overwritten."""
    part = viewed(g, region)
    return part.copy() if 8 * region.size <= g.size else part


def _update_vjp(step: TapedNode, g: Array) -> Cotangents:
    check_reinterpretation(step)
    old, value = step.inputs
    region, rest = step.op.region, None
    g = g if g.contiguous else g.copy()
    part = _part(g, region) if value.followed else None
    if old.followed and region.size < g.size:
        rest = viewed(updated(g, region, g.dtype.type(0)), old.layout, old.dtype)
    return [rest, part]


def write_jvp(step: TapedNode, tangents: Tangents) -> Array:
    check_reinterpretation(step)
    old, value = tangents[:2]
    old = step.zeros(0) if old is None else old
    offsets = map(step.value, range(2, len(tangents)))
    return step.again(old, step.dtype.type(0) if value is None else value, *offsets)


def write_batch(step: TapedNode, batch: MappedInputs) -> Array:
    region = step.op.region
    op = type(step.op)(batched_region(region, batch.size, math.prod(step.shape)))
    given = [batch.aligned(n, len(region.shape)) for n in range(1, len(batch.inputs))]
    return made(step.device, op, (batch.size, *step.shape), step.dtype, batch.spread(0), *given)


@dataclass(frozen=True, slots=True)
class Increment:
    """`old[region] += change`, or `-=`. The cotangent of `old` passes through it untouched."""

    region: Layout
    negated: bool
    name: ClassVar[str] = "increment"


def as_increment(entry: Entry, entries: list[Entry]) -> Entry:
    """An update as an `Increment`, if it is one."""
    old, value = entry.inputs
    total, region = entries[value], entry.op.region
    if getattr(total.op, "name", "") not in ("add", "subtract") or total.shape != region.shape:
        return entry
    part = entries[total.inputs[0]]
    if part.op is not region or part.inputs[0] != old:
        return entry
    if not entry.dtype is total.dtype is part.dtype is entries[old].dtype:
        return entry
    op = Increment(region, total.op.name == "subtract")
    return entry._replace(op=op, inputs=(old, total.inputs[1]))


def _increment_vjp(step: TapedNode, g: Array) -> Cotangents:
    old, change = step.inputs
    part = None
    if change.followed:
        g = g if g.contiguous else g.copy()
        part = -viewed(g, step.op.region) if step.op.negated else _part(g, step.op.region)
    return [shaped(g, old.shape), part]


def _folded_border(g: Array, axis: int, before: int, extent: int, mode: str) -> Array:
    """Adds what lies beyond the edges of an axis to the elements that it repeats."""
    end, length = before + extent, g.shape[axis]
    total = along(g, axis, slice(before, end)).copy()
    sources = np.pad(np.arange(extent), (before, length - end), mode).tolist()  # type: ignore[call-overload]
    for start, stop in ((0, before), (end, length)):
        while start < stop:
            first, last = sources[start], start + 1
            step = sources[last] - first if last < stop else 1
            while abs(step) <= 1 and last < stop and sources[last] - sources[last - 1] == step:
                last += 1
            run = along(g, axis, slice(start, last))
            run = (
                along(run, axis, slice(None, None, step)) if step else run.sum(axis, keepdims=True)
            )
            low = min(first, sources[last - 1])
            along(total, axis, slice(low, low + run.shape[axis])).__iadd__(run)
            start = last
    return total


def _pad_vjp(step: TapedNode, g: Array) -> Cotangents:
    op, shape = step.op, step.inputs[0].shape
    if op.mode == "constant":
        inner = (slice(start, start + n) for start, n in zip(op.before, shape, strict=True))
        return [g[*inner, ...], None]
    if shape == step.shape:
        back = tuple(-start % n for start, n in zip(op.before, shape, strict=True))
        return [made(step.device, Pad(back, op.mode), shape, g.dtype, g)]
    for axis, (before, extent) in enumerate(zip(op.before, shape, strict=True)):
        if extent != g.shape[axis]:
            g = _folded_border(g, axis, before, extent, op.mode)
    return [g]


def _pad_jvp(step: TapedNode, tangents: Tangents) -> Array:
    return step.again(tangents[0], *[step.dtype.type(0)] * (len(tangents) - 1))


def _pad_batch(step: TapedNode, batch: MappedInputs) -> Array:
    op = Pad((0, *step.op.before), step.op.mode)
    return made(step.device, op, (batch.size, *step.shape), step.dtype, *batch.inputs)


def _concatenate_vjp(step: TapedNode, g: Array) -> Cotangents:
    axis = step.op.axis
    edges = itertools.accumulate((entry.shape[axis] for entry in step.inputs), initial=0)
    return [along(g, axis, slice(*ends)) for ends in itertools.pairwise(edges)]


def _concatenate_jvp(step: TapedNode, tangents: Tangents) -> Array:
    return step.again(*(step.zeros(n) if t is None else t for n, t in enumerate(tangents)))


def _concatenate_batch(step: TapedNode, batch: MappedInputs) -> Array:
    op, inputs = Concatenate(step.op.axis + 1), map(batch.spread, range(len(batch.inputs)))
    return made(step.device, op, (batch.size, *step.shape), step.dtype, *inputs)


define(Layout, Rules(_view_vjp, _view_jvp, _view_batch))
define(Update, Rules(_update_vjp, write_jvp, write_batch), reads=())
define(Increment, Rules(_increment_vjp))
define(Pad, Rules(_pad_vjp, _pad_jvp, _pad_batch), reads=())
define(Concatenate, Rules(_concatenate_vjp, _concatenate_jvp, _concatenate_batch), reads=())
