"""Gathers and scatters, which are each other's transposes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from metalcore.array.claims import LastEqual, LastOfEach
from metalcore.array.core import Array
from metalcore.array.creation import arange
from metalcore.array.elementwise import clip, maximum, where
from metalcore.array.manipulation import moveaxis
from metalcore.array.scatter_fold import ScatterFold, scatter_fold
from metalcore.graph import dtypes
from metalcore.graph.layout import dense, layout_of
from metalcore.graph.primitives import Gather, Scatter
from metalcore.transforms.rules.movement import check_reinterpretation, write_batch, write_jvp
from metalcore.transforms.rules.table import (
    RESULT,
    Cotangents,
    Entry,
    MappedInputs,
    NoDerivative,
    Rules,
    TapedNode,
    define,
)
from metalcore.transforms.values import filled, made, shaped, stretched, viewed


def _numbered(places: Sequence[Array], extents: Sequence[int]) -> Array:
    total = places[0]
    for each, extent in zip(places[1:], extents[1:], strict=False):
        total = total * extent + each
    return total


def _row_added(source: Entry, place: Array, row: Array, total: Array | None) -> Array:
    """In place, so that a loop over the rows takes time in proportion to their number."""
    total = filled(row.device, source.shape, source.dtype) if total is None else total
    table = shaped(total, (source.layout.size // row.size, row.size))
    row = made(row.device, Gather(0), row.shape, row.dtype, table, place) + row
    op = Scatter(dense(row.shape))
    return made(row.device, op, source.shape, source.dtype, total, row, place * row.size)


def _rows_added(source: Entry, places: Array, rows: Array, total: Array | None) -> Array:
    shape = source.layout.size // rows.shape[1], rows.shape[1]
    old = filled(rows.device, shape, source.dtype) if total is None else shaped(total, shape)
    return shaped(scatter_fold("sum", old, places, rows), source.shape)


def _gather_vjp(step: TapedNode, g: Array) -> Cotangents:
    source, before = step.inputs[0], step.op.before
    places = _numbered([step.array(n) for n in range(1, len(step.inputs))], source.shape)
    axes = range(places.ndim)
    rows = shaped(moveaxis(g, [before + a for a in axes], list(axes)), (places.size, -1))
    if places.size == 1:
        return [partial(_row_added, source, shaped(places, ()), rows[0])]
    return [partial(_rows_added, source, places.reshape(-1), rows)]


def _gather_batch(step: TapedNode, batch: MappedInputs) -> Array:
    before, device, count = step.op.before, step.device, len(batch.inputs)
    if not any(batch.mapped[1:]):
        source, shape = moveaxis(batch.inputs[0], 0, count - 1), (batch.size, *step.shape)
        return made(device, Gather(before + 1), shape, step.dtype, source, *batch.inputs[1:])
    places = [batch.spread(number) for number in range(1, count)]
    if batch.mapped[0]:
        examples = shaped(arange(batch.size, device=device), (-1, *[1] * (places[0].ndim - 1)))
        places.insert(0, stretched(examples, places[0].shape))
    shape = (*step.shape[:before], batch.size, *step.shape[before:])
    return moveaxis(made(device, step.op, shape, step.dtype, batch.inputs[0], *places), before, 0)


def _scatter_vjp(step: TapedNode, g: Array) -> Cotangents:
    check_reinterpretation(step)
    (old, value, _), offsets, region = step.inputs, step.array(2), step.op.region
    g = g if g.contiguous else g.copy()
    rest = part = None
    if value.followed:
        places = offsets + region.offset
        for axis, (extent, stride) in enumerate(zip(region.shape, region.strides, strict=True)):
            if extent > 1 and stride:
                shape = (extent, *[1] * (len(region.shape) - axis - 1))
                places = places + shaped(arange(extent, device=step.device), shape) * stride
        places = stretched(maximum(places, 0), region.shape)
        flat = viewed(g, layout_of((math.prod(step.shape),), (1,), 0))
        part = where(offsets < 0, 0, made(g.device, Gather(0), region.shape, g.dtype, flat, places))
    if old.followed:
        rest = viewed(step.again(g, g.dtype.type(0), offsets), old.layout, old.dtype)
    return [rest, part]


def _fold_vjp(step: TapedNode, g: Array) -> Cotangents:
    fold, places = step.op.fold, step.array(1)
    inside, rows = ((places >= 0) & (places < len(g)))[:, None], clip(places, 0, len(g) - 1)
    if fold == "sum":
        return [g, None, where(inside, g[rows], 0)]
    if fold == "prod":
        raise NoDerivative("it multiplies at repeated places")
    result = step.result()
    stays, wins = step.array(0) == result, inside & (step.array(2) == result[rows])
    share = g / maximum(scatter_fold("sum", stays.astype(g.dtype), places, wins), 1)
    return [where(stays, share, 0), None, where(wins, share[rows], 0)]


def _fold_batch(step: TapedNode, batch: MappedInputs) -> Array:
    (count, width), places = step.shape, batch.inputs[1].astype(dtypes.int64)
    starts = arange(batch.size, device=step.device)[:, None] * count
    places = where((places >= 0) & (places < count), places + starts, -1).reshape(-1)
    old, rows = (shaped(batch.spread(number), (-1, width)) for number in (0, 2))
    return shaped(scatter_fold(step.op.fold, old, places, rows), (batch.size, count, width))


define(ScatterFold, Rules(_fold_vjp, batch=_fold_batch))
define(LastEqual, Rules("its result is integers"))
define(
    Gather,
    Rules(
        _gather_vjp,
        lambda step, ts: step.again(ts[0], *map(step.value, range(1, len(ts)))),
        _gather_batch,
    ),
    reads=(RESULT - 2,),
)
define(Scatter, Rules(_scatter_vjp, write_jvp, write_batch), reads=(0b100, 0b100))
define(LastOfEach, Rules("its result is integers"))
