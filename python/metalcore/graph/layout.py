"""Where an array's elements lie in its storage, and the views that can be made of that."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from numpy.exceptions import AxisError

from metalcore import _core

Shape = tuple[int, ...]
MAX_RANK = 64
_CACHED = 1 << 10


Layout: TypeAlias = _core.Layout
"""Strides and offset count elements. Equal layouts are one object, so caches key on identity."""
layout_of, dense, selected = _core.layout_of, _core.dense, _core.selected


def integers(operation: str, what: str, given: Any) -> Shape:
    """One integer, or a sequence of them, as a tuple."""
    try:
        if isinstance(given, tuple | list | range) or getattr(given, "ndim", 0) > 0:
            return tuple(map(operator.index, given))
        return (operator.index(given),)
    except TypeError:
        raise TypeError(f"{operation}: expected integers for {what}, got {given!r}") from None


def shape_of(operation: str, given: Any) -> Shape:
    shape = integers(operation, "the shape", given)
    if shape and min(shape) < 0:
        raise ValueError(f"{operation}: expected a shape with no negative size, got {shape}")
    return shape


def axis_of(operation: str, axis: Any, ndim: int) -> int:
    """An axis counted from the front."""
    index = operator.index(axis)
    if not -ndim <= index < ndim:
        raise AxisError(index, ndim, operation)
    return index % ndim


def axes_of(operation: str, axes: Any, ndim: int) -> Shape:
    """Distinct axes counted from the front; `None` is all of them."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple(axis_of(operation, axis, ndim) for axis in integers(operation, "axes", axes))
    if len(set(found)) < len(found):
        raise ValueError(f"{operation}: expected distinct axes, got {axes}")
    return found


@lru_cache(_CACHED)
def common_shape(operation: str, *shapes: Shape) -> Shape:
    """What the shapes broadcast to."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"{operation}: expected shapes that broadcast, got {listed}")
    return tuple(result)


def stretched(layout: Layout, shape: Shape) -> Shape:
    """The strides of `layout` when it is broadcast to `shape`, as it must be able to be."""
    pairs = zip(layout.shape, layout.strides, strict=True)
    return (0,) * (len(shape) - len(layout.shape)) + tuple(0 if n == 1 else s for n, s in pairs)


@lru_cache(_CACHED)
def broadcast(operation: str, layout: Layout, shape: Shape) -> Layout:
    pairs = zip(reversed(layout.shape), reversed(shape), strict=False)
    if len(layout.shape) > len(shape) or any(have not in (1, want) for have, want in pairs):
        raise ValueError(
            f"{operation}: expected a shape that broadcasts to {shape}, got {layout.shape}"
        )
    return layout_of(shape, stretched(layout, shape), layout.offset)


def picked(layout: Layout, axes: Sequence[int]) -> Layout:
    """These axes alone, in this order."""
    return layout_of(
        tuple(layout.shape[axis] for axis in axes),
        tuple(layout.strides[axis] for axis in axes),
        layout.offset,
    )


@lru_cache(_CACHED)
def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """The same elements under a shape of the same size, if strides can say that."""
    if layout.contiguous:
        return layout_of(shape, dense(shape).strides, layout.offset)
    runs: list[list[int]] = []
    for extent, stride in zip(layout.shape, layout.strides, strict=True):
        if runs and runs[-1][1] == extent * stride:
            runs[-1] = [runs[-1][0] * extent, stride]
        elif extent != 1:
            runs.append([extent, stride])
    strides = []
    left, stride = runs.pop()
    for extent in reversed(shape):
        if left == 1 and runs:
            left, stride = runs.pop()
        if left % extent:
            return None
        strides.append(stride)
        left, stride = left // extent, stride * extent
    return layout_of(shape, tuple(reversed(strides)), layout.offset)


def reinterpreted(layout: Layout, width: int, new_width: int) -> Layout:
    """The same bytes, as elements of another width."""
    if width == new_width:
        return layout
    shape, strides = layout.shape, layout.strides
    counts = [n * width for n in (*shape[-1:], layout.offset, *strides[:-1])]
    if not shape or (strides[-1] != 1 and shape[-1] > 1) or any(n % new_width for n in counts):
        raise ValueError(
            f"view: expected a contiguous last axis of whole {new_width}-byte elements, got shape "
            f"{shape} with strides {tuple(n * width for n in strides)}"
        )
    last, offset, *outer = (n // new_width for n in counts)
    return layout_of((*shape[:-1], last), (*outer, 1), offset)
