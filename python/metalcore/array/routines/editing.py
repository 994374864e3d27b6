"""Arrays with parts added, removed, turned or put together."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from metalcore.array import conversion
from metalcore.array.core import Array
from metalcore.array.creation import arange, asarray, asnumpy, empty, zeros
from metalcore.array.indexing import take
from metalcore.array.joining import concat, pad, split, stack, tile
from metalcore.array.manipulation import at_least, expand_dims, flip, moveaxis, swapaxes
from metalcore.array.scan import flatnonzero
from metalcore.graph import dtypes
from metalcore.graph.layout import axes_of, axis_of, integers, shape_of


def _with_axes(name: str, x: Any, least: int) -> Array:
    if (array := asarray(x)).ndim < least:
        raise ValueError(f"{name}: expected at least {least} axes, got shape {array.shape}")
    return array


def _along(name: str, x: Any, axis: int | None) -> tuple[Array, int]:
    array = asarray(x)
    return (array.reshape(-1), 0) if axis is None else (array, axis_of(name, axis, array.ndim))


def fliplr(m: Any) -> Array:
    """A view with the columns reversed."""
    return _with_axes("fliplr", m, 2)[:, ::-1]


def flipud(m: Any) -> Array:
    """A view with the rows reversed."""
    return _with_axes("flipud", m, 1)[::-1]


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Array:
    """A view turned `k` quarters, from the first of `axes` toward the second."""
    x = asarray(m)
    if len(plane := axes_of("rot90", axes, x.ndim)) != 2:
        raise ValueError(f"rot90: expected two axes, got {axes}")
    for _ in range(k % 4):
        x = swapaxes(flip(x, plane[1]), *plane)
    return x[...]


def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    """A view with `axis` moved to lie before the axis `start`."""
    x = asarray(a)
    axis = axis_of("rollaxis", axis, x.ndim)
    before = x.ndim if start == x.ndim else axis_of("rollaxis", start, x.ndim)
    return moveaxis(x, axis, before - (axis < before))


def atleast_3d(*arrays: Any) -> Any:
    """A view with at least three axes; a tuple of them for several arrays."""
    given = conversion.operands("atleast_3d", *arrays)
    views = tuple(at_least(x, 2)[..., None] if x.ndim < 3 else x for x in given)
    return views[0] if len(views) == 1 else views


def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """`split` between columns, or along a vector."""
    x = _with_axes("hsplit", ary, 1)
    return split(x, indices_or_sections, int(x.ndim > 1))


def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """`split` between rows."""
    return split(_with_axes("vsplit", ary, 2), indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """`split` along the third axis."""
    return split(_with_axes("dsplit", ary, 3), indices_or_sections, 2)


def block(arrays: Any) -> Array:
    """Nested lists of blocks as one array. The innermost lists run along the last axis."""

    def leaves(nested: Any, depth: int) -> list[tuple[Any, int]]:
        if isinstance(nested, tuple):
            raise TypeError("block: expected lists of blocks, got a tuple")
        if not isinstance(nested, list):
            return [(nested, depth)]
        if not nested:
            raise ValueError("block: expected blocks in each list, got an empty one")
        return [leaf for item in nested for leaf in leaves(item, depth + 1)]

    found, depths = zip(*leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(f"block: expected blocks at one depth, got {sorted(set(depths))}")
    blocks = conversion.operands("block", *found)
    ndim, supply = max(depths[0], *(x.ndim for x in blocks)), iter(blocks)

    def joined(nested: Any, depth: int) -> Array:
        if not depth:
            return at_least(next(supply), ndim)
        return concat([joined(item, depth - 1) for item in nested], -depth)

    return joined(arrays, depths[0]).copy()


def resize(a: Any, new_shape: Any) -> Array:
    """The elements, repeated or cut short to fill a shape."""
    x, shape = asarray(a).reshape(-1), shape_of("resize", new_shape)
    if not x.size or not (size := math.prod(shape)):
        return zeros(shape, x.dtype, device=x.device)
    return tile(x, -(-size // x.size))[:size].reshape(shape)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    """A copy without these slices along an axis. `obj` is read on the host."""
    x, axis = _along("delete", arr, axis)
    kept = np.delete(
        np.arange(x.shape[axis]), obj if isinstance(obj, slice | list) else asnumpy(obj)
    )
    return take(x, kept, axis)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    """A copy with `values` before these places along an axis. `obj` is read on the host."""
    x, axis = _along("insert", arr, axis)
    length, new = x.shape[axis], asarray(values, x.dtype, device=x.device)
    given = np.arange(*obj.indices(length)) if isinstance(obj, slice) else asnumpy(obj)
    given = np.flatnonzero(given) if given.dtype.kind == "b" and given.ndim == 1 else given
    if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
        raise ValueError(f"insert: expected an integer, a vector of them or a slice, got {obj!r}")
    places = given.astype(np.int64).reshape(-1)
    if np.any(np.abs(places) > length):
        raise IndexError(f"insert: expected places within {length} elements, got {obj}")
    if places.size == 1:
        new = at_least(new, x.ndim)
        new = new if given.ndim else moveaxis(new, 0, axis)
        places = places.repeat(new.shape[axis])
    added = empty((*x.shape[:axis], places.size, *x.shape[axis + 1 :]), x.dtype, device=x.device)
    added[...] = new
    order = np.insert(np.arange(length), places, length + np.arange(places.size))
    return take(concat([x, added], axis), order, axis)


def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Array:
    """A view without the zeros at the front, "f", and the back, "b". It waits to find them."""
    x, sides = asarray(filt), trim.lower()
    if sides not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim_zeros: expected trim 'f', 'b' or 'fb', got {trim!r}")
    key = [slice(None)] * x.ndim
    for place in axes_of("trim_zeros", axis, x.ndim):
        used = flatnonzero(x.any(tuple(a for a in range(x.ndim) if a != place)))
        first, last = used[[0, -1]].tolist() if used.size else (x.shape[place], -1)
        key[place] = slice(first if "f" in sides else None, last + 1 if "b" in sides else None)
    return x[*key, ...]


def _shifts(name: str, bitorder: str, x: Array) -> Array:
    if bitorder not in ("big", "little"):
        raise ValueError(f"{name}: expected bitorder 'big' or 'little', got {bitorder!r}")
    shifts = arange(8, dtype=dtypes.uint8, device=x.device)
    return 7 - shifts if bitorder == "big" else shifts


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Whether each element is nonzero, as the bits of bytes."""
    x, axis = _along("packbits", a, axis)
    if x.dtype.kind not in "biu":
        raise TypeError(f"packbits: expected integers or bools, got {x.dtype}")
    *rest, length = (bits := moveaxis(x != 0, axis, -1)).shape
    bits = pad(bits, [(0, 0)] * len(rest) + [(0, -length % 8)]).reshape(*rest, -(-length // 8), 8)
    return moveaxis((bits << _shifts("packbits", bitorder, x)).sum(-1, dtypes.uint8), -1, axis)


def unpackbits(
    a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """The bits of bytes: all, `count` of them, or all but `-count`."""
    x, axis = _along("unpackbits", a, axis)
    if x.dtype is not dtypes.uint8:
        raise TypeError(f"unpackbits: expected uint8, got {x.dtype}")
    *rest, length = (x := moveaxis(x, axis, -1)).shape
    wanted = 8 * length if count is None else operator.index(count)
    if wanted < -8 * length:
        raise ValueError(f"unpackbits: expected a count of at least {-8 * length}, got {count}")
    bits = ((x[..., None] >> _shifts("unpackbits", bitorder, x)) & 1).reshape(*rest, 8 * length)
    bits = pad(bits, [(0, 0)] * len(rest) + [(0, max(wanted - 8 * length, 0))])
    return moveaxis(bits[..., :wanted], -1, axis)


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **options: Any
) -> Array:
    """`func1d` of each line along an axis, called once for each."""
    x, axis = _along("apply_along_axis", arr, axis)
    rest = (lines := moveaxis(x, axis, -1)).shape[:-1]
    if not math.prod(rest):
        raise ValueError(f"apply_along_axis: expected at least one line, got shape {x.shape}")
    made = [
        asarray(func1d(lines[at], *args, **options), device=x.device) for at in np.ndindex(rest)
    ]
    result = stack(made, dtype=made[0].dtype, casting="unsafe").reshape((*rest, *made[0].shape))
    return moveaxis(result, range(len(rest), result.ndim), range(axis, axis + made[0].ndim))


def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Array:
    """`func(a, axis)` for each axis in turn, which stays with one element."""
    x = asarray(a)
    for axis in integers("apply_over_axes", "axes", axes):
        result = func(x, axis := axis_of("apply_over_axes", axis, x.ndim))
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError(
                f"apply_over_axes: expected one axis of {x.shape} reduced, got {result.shape}"
            )
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x
