"""Views of an array under another shape or order."""

from __future__ import annotations

import math
import operator
from typing import Any

from metalcore.array.core import Array, as_scalar, is_scalar, read_only
from metalcore.array.creation import asarray
from metalcore.array.kernels import operands
from metalcore.graph.layout import (
    Shape,
    axes_of,
    axis_of,
    broadcast,
    common_shape,
    dense,
    integers,
    layout_of,
    picked,
    reshaped,
    shape_of,
)
from metalcore.graph.memo import memoized


def _as_given(x: Any, view: Array) -> Array:
    """A scalar that stays 0-d stays a scalar."""
    return as_scalar(view) if not view.ndim and is_scalar(x) else view


@memoized
def reshape(x: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements under `shape`, of which one size may be -1. A view where strides allow."""
    array = asarray(x)
    sizes = integers("reshape", "the shape", shape)
    if order == "A":
        order = "F" if array.T.contiguous and not array.contiguous else "C"
    if order == "F":
        return reshape(array.T, sizes[::-1], copy=copy).T
    if order != "C":
        raise ValueError(f"reshape: expected order 'C', 'F' or 'A', got {order!r}")
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        sizes = tuple(array.size // known if size == -1 else size for size in sizes)
    if math.prod(sizes) != array.size or min(sizes, default=0) < 0:
        raise ValueError(f"reshape: expected a shape of {array.size} elements, got {shape}")
    layout = None if copy else reshaped(array._layout, sizes)
    if layout is not None:
        return _as_given(x, array._as(layout))
    if copy is False:
        raise ValueError(
            f"reshape: expected a shape that needs no copy with copy=False, got {shape}"
        )
    return array.copy()._as(dense(sizes))


@memoized
def ravel(x: Any, /, order: str = "C") -> Array:
    """The elements along one axis; a view where they are contiguous."""
    array = asarray(x)
    if order == "K":
        strides = array._layout.strides
        return ravel(permute_dims(array, sorted(range(array.ndim), key=lambda a: -abs(strides[a]))))
    contiguous = (order != "F" and array.contiguous) or (order != "C" and array.T.contiguous)
    return reshape(array, -1, order, copy=not contiguous)


def permute_dims(x: Any, /, axes: Any = None) -> Array:
    """A view with the axes in this order, or reversed."""
    array = asarray(x)
    order = axes_of("permute_dims", axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError(f"permute_dims: expected {array.ndim} axes, got {axes}")
    return _as_given(x, array._as(picked(array._layout, order[::-1] if axes is None else order)))


transpose = permute_dims


@memoized
def swapaxes(x: Any, /, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged."""
    array = asarray(x)
    order = list(range(array.ndim))
    a, b = axis_of("swapaxes", axis1, array.ndim), axis_of("swapaxes", axis2, array.ndim)
    order[a], order[b] = b, a
    return array._as(picked(array._layout, order))


def matrix_transpose(x: Any, /) -> Array:
    """A view with the last two axes exchanged."""
    array = asarray(x)
    if array.ndim < 2:
        raise ValueError(f"matrix_transpose: expected at least 2 dimensions, got {array.shape}")
    return swapaxes(array, -1, -2)


@memoized
def moveaxis(x: Any, /, source: Any, destination: Any) -> Array:
    """A view with the axes `source` at `destination`, and the others in their order."""
    array = asarray(x)
    moved, places = (axes_of("moveaxis", axes, array.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ValueError(
            f"moveaxis: expected as many places as axes, got {source} and {destination}"
        )
    order = [axis for axis in range(array.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return array._as(picked(array._layout, order))


@memoized
def expand_dims(x: Any, /, axis: Any = 0) -> Array:
    """A view with new axes of one element at these places."""
    array = asarray(x)
    ndim = array.ndim + len(integers("expand_dims", "axes", axis))
    new, sizes = axes_of("expand_dims", axis, ndim), iter(array.shape)
    return reshape(array, [1 if place in new else next(sizes) for place in range(ndim)])


@memoized
def squeeze(x: Any, /, axis: Any = None) -> Array:
    """A view without these axes of one element, or without all such."""
    array = asarray(x)
    axes = axes_of("squeeze", axis, array.ndim)
    if axis is not None and any(array.shape[each] != 1 for each in axes):
        raise ValueError(f"squeeze: expected axes of one element, got {axis} of {array.shape}")
    kept = [place for place, size in enumerate(array.shape) if size != 1 or place not in axes]
    return _as_given(x, array._as(picked(array._layout, kept)))


@memoized
def flip(x: Any, /, axis: Any = None) -> Array:
    """A view with these axes reversed, or all."""
    array = asarray(x)
    axes = axes_of("flip", axis, array.ndim)
    return array[*(slice(None, None, -1 if a in axes else 1) for a in range(array.ndim))]


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of a diagonal of two axes, which becomes the last axis."""
    offset = operator.index(offset)
    corner = moveaxis(x, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = corner.shape, corner._layout.strides
    line = (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:]))
    return read_only(corner._as(layout_of(*line, corner._layout.offset)))


@memoized
def broadcast_to(x: Any, /, shape: Any) -> Array:
    """A view that repeats `x` to fill `shape`. It cannot be written to."""
    array = asarray(x)
    layout = broadcast("broadcast_to", array._layout, shape_of("broadcast_to", shape))
    return read_only(array._as(layout))


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that these broadcast to."""
    return common_shape("broadcast_shapes", *(shape_of("broadcast_shapes", s) for s in shapes))


def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    """Views of the arrays, all of one shape. Those that had another are read-only."""
    given = operands("broadcast_arrays", *arrays)
    shape = common_shape("broadcast_arrays", *(array.shape for array in given))
    return tuple(asarray(x) if x.shape == shape else broadcast_to(x, shape) for x in given)


def at_least(x: Any, ndim: int) -> Array:
    array = asarray(x)
    return array[*[None] * (ndim - array.ndim), ...]


def _each_at_least(name: str, arrays: tuple[Any, ...], ndim: int) -> Any:
    views = tuple(at_least(array, ndim) for array in operands(name, *arrays))
    return views[0] if len(views) == 1 else views


def atleast_1d(*arrays: Any) -> Any:
    """A view with at least one axis; a tuple of them for several arrays."""
    return _each_at_least("atleast_1d", arrays, 1)


def atleast_2d(*arrays: Any) -> Any:
    """A view with at least two axes; a tuple of them for several arrays."""
    return _each_at_least("atleast_2d", arrays, 2)
