"""A convolution's derivatives: a transposed convolution, and a product with its windows."""

from __future__ import annotations

from metalcore.array.core import Array
from metalcore.array.linalg.products import multiply
from metalcore.graph.layout import dense, layout_of
from metalcore.graph.primitives import Pad
from metalcore.nn.convolution import Convolution
from metalcore.nn.convolution.transposed import spread_back
from metalcore.nn.rules.filter_gradient import FilterGradient, filter_gradient, serves
from metalcore.nn.window import Window, as_images, in_memory
from metalcore.transforms.rules.table import (
    Cotangents,
    MappedInputs,
    Rules,
    TapedNode,
    bilinear,
    define,
)
from metalcore.transforms.values import made, shaped, viewed


def _windows(x: Array, window: Window, last: bool) -> Array:
    """A view (N, C, height, width, rows, columns) of a padded copy."""
    ends = [max(s.padding + s.size, (s.results - 1) * s.stride + s.reach) for s in window]
    shape = in_memory((*x.shape[:2], *ends), last)
    op = Pad(in_memory((0, 0, *(slide.padding for slide in window)), last), "constant")
    padded = made(
        x.device, op, shape, x.dtype, x.transpose(0, 2, 3, 1) if last else x, x.dtype.type(0)
    )
    image, *inner = dense(shape).strides
    channel, *plane = (inner[2], *inner[:2]) if last else inner
    taps = [
        (slide.window, slide.dilation * step) for slide, step in zip(window, plane, strict=True)
    ]
    moves = [
        (slide.results, slide.stride * step) for slide, step in zip(window, plane, strict=True)
    ]
    extents, strides = zip((len(x), image), (x.shape[1], channel), *taps, *moves, strict=True)
    return viewed(padded, layout_of(extents, strides, 0))


def _of_filters(step: TapedNode, g: Array) -> Array:
    groups, last = step.op.groups, step.op.channels_last
    if groups == 1 and serves(len(g), step.op.window):
        return filter_gradient(step.array(0), g, step.op.window)
    outputs, channels, height, width = step.inputs[1].shape
    windows = _windows(step.array(0), step.op.window, last)
    windows = windows.reshape(len(g), groups, channels, *windows.shape[2:])
    rows = g.transpose(1, 0, 2, 3).reshape(groups, outputs // groups, -1)
    if last:
        columns = windows.transpose(1, 0, 5, 6, 3, 4, 2).reshape(groups, rows.shape[2], -1)
        return as_images(multiply(rows, columns).reshape(outputs, height, width, channels), True)
    columns = windows.transpose(1, 2, 3, 4, 0, 5, 6).reshape(groups, -1, rows.shape[2])
    return multiply(rows, columns.mT).reshape(outputs, channels, height, width)


def _vjp(step: TapedNode, g: Array) -> Cotangents:
    op, (images, filters) = step.op, step.inputs
    g = as_images(g.astype(op.dtype, copy=False), op.channels_last)
    return [
        spread_back(g, step.array(1), op.window, op.groups) if images.followed else None,
        _of_filters(step, g) if filters.followed else None,
    ]


def _filter_gradient_vjp(step: TapedNode, g: Array) -> Cotangents:
    window, filters = step.op.window, g.transpose(3, 2, 0, 1)
    found: list[Array | None] = [None, None]
    if step.inputs[0].followed:
        spread = spread_back(as_images(step.array(1), True), filters, window, 1)
        found[0] = spread.transpose(0, 2, 3, 1)
    if step.inputs[1].followed:
        op, images = Convolution(window, 1, True, step.dtype), as_images(step.array(0), True)
        found[1] = made(step.device, op, step.inputs[1].shape, step.dtype, images, filters)
    return found


def more_images(step: TapedNode, batch: MappedInputs) -> Array:
    """The batching of a primitive whose first input alone is mapped, and is a batch already."""
    if any(batch.mapped[1:]):
        return batch.one_by_one(step)
    x, shape = batch.inputs[0], (batch.size * step.shape[0], *step.shape[1:])
    result = made(
        step.device, step.op, shape, step.dtype, shaped(x, (-1, *x.shape[2:])), *batch.inputs[1:]
    )
    return shaped(result, (batch.size, *step.shape))


define(Convolution, Rules(_vjp, bilinear, more_images), reads=(2, 1))
define(FilterGradient, Rules(_filter_gradient_vjp, bilinear), reads=(2, 1))
