"""Indexing by arrays of integers or bools, with NumPy's rules."""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore.array import conversion, kernels, nodes
from metalcore.array.claims import MOST_OFFSETS, LastOfEach
from metalcore.array.core import Array, apply, as_scalar, is_scalar, read_only
from metalcore.array.creation import arange, asarray, empty, full
from metalcore.array.masks import masked
from metalcore.array.writes import assign, fitted, require_writable
from metalcore.graph import dtypes
from metalcore.graph.layout import (
    Layout,
    Shape,
    axis_of,
    broadcast,
    common_shape,
    dense,
    layout_of,
    shape_of,
)
from metalcore.graph.memo import memoized
from metalcore.graph.operations import OPERATIONS
from metalcore.graph.primitives import Gather, Place, Scatter
from metalcore.runtime import Device

_NOWHERE = -(2**56)
"""No sum of offsets comes back from here."""

Index = Array | NDArray[Any]


class _Pick(NamedTuple):
    """An array of places on one axis."""

    places: Index
    axis: int
    extent: int
    stride: int


class _Selection(NamedTuple):
    picks: list[_Pick]
    picked: Shape
    """What the picks broadcast to."""
    after: int
    """How many of the result's axes follow those."""
    rest: Layout
    """In the result's shape: each element's place, before the picks' offset is added."""


def _item(item: Any, x: Array) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, Array):
        conversion.device_of("index", (x, item))
        index: Index = item
    else:
        index = np.asarray(item)
        if not index.size and not isinstance(item, np.ndarray):
            index = index.astype(np.int64)
    if index.dtype.kind not in "biu":
        got = f"an array of {index.dtype}" if index.ndim else repr(item)
        raise IndexError(
            f"index: expected integers, slices, ..., None, or integer or bool arrays, got {got}"
        )
    return index


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return 1 if isinstance(item, slice) or item.dtype.kind != "b" else int(item.ndim)


def select(x: Array, key: Any) -> _Selection:
    items = [_item(item, x) for item in (key if isinstance(key, tuple) else (key,))]
    spare = x.ndim - sum(map(_axes_used, items))
    if sum(item is ... for item in items) > 1:
        raise IndexError("index: expected at most one ellipsis")
    if spare < 0:
        raise IndexError(
            f"index: expected at most {x.ndim} indices for {x.shape}, got {x.ndim - spare}"
        )

    arrays = [n for n, item in enumerate(items) if isinstance(item, Array | np.ndarray)]
    picks: list[_Pick] = []
    basic: list[Any] = []
    axis = before = 0
    for number, item in enumerate(items):
        if number == arrays[0]:
            before = len(basic)
        if item is ...:
            basic += [slice(None)] * spare
            axis += spare
        elif number not in arrays:
            basic.append(item)
        else:
            picks += _picks(x, axis, item)
        axis += _axes_used(item)
    if arrays[-1] - arrays[0] >= len(arrays):
        before = 0

    taken = {pick.axis for pick in picks}
    others = [each for each in range(x.ndim) if each not in taken]
    shape, strides = (tuple(part[a] for a in others) for part in (x.shape, x._layout.strides))
    rest = x._as(layout_of(shape, strides, x._layout.offset))[*basic, ...]._layout
    try:
        picked = common_shape("index", *(pick.places.shape for pick in picks))
    except ValueError as error:
        raise IndexError(*error.args) from None
    shape = (*rest.shape[:before], *picked, *rest.shape[before:])
    strides = (*rest.strides[:before], *[0] * len(picked), *rest.strides[before:])
    return _Selection(
        picks, picked, len(rest.shape) - before, layout_of(shape, strides, rest.offset)
    )


def _picks(x: Array, axis: int, index: Index) -> list[_Pick]:
    shape, strides = x.shape, x._layout.strides
    if index.dtype.kind != "b":
        return [_Pick(index, axis, shape[axis], strides[axis])]
    if not index.ndim:
        return [_Pick(np.zeros(int(bool(index)), np.int64), -1, 1, 0)]
    _check_mask(x, axis, index)
    places: tuple[Index, ...] = index.nonzero()
    return [_Pick(found, a, shape[a], strides[a]) for a, found in enumerate(places, axis)]


def _check_mask(x: Array, axis: int, mask: Index) -> None:
    wanted = x.shape[axis : axis + mask.ndim]
    if mask.ndim > len(wanted) or any(
        m not in (0, n) for m, n in zip(mask.shape, wanted, strict=False)
    ):
        raise IndexError(f"index: expected a mask of shape {wanted}, got {mask.shape}")


def _check_range(pick: _Pick) -> None:
    for place in (int(pick.places.max()), int(pick.places.min())):
        if not -pick.extent <= place < pick.extent:
            raise IndexError(
                f"index {place} is out of bounds for axis {pick.axis} with size {pick.extent}"
            )


def places_of(pick: _Pick, otherwise: int) -> Index:
    """From the start of the axis. Those on the device are checked there, with no wait."""
    places = pick.places
    if isinstance(places, Array) and pick.extent:
        op = Place(pick.axis, pick.extent, otherwise)
        return Array._node(places.device, op, places.shape, dtypes.int64, places)
    _check_range(pick)
    return places.astype(np.int64) % pick.extent


def _picks_rows(x: Array, key: Any) -> bool:
    """The commonest key, which a loop over ragged rows gives with ever new shapes."""
    if type(key) is not Array or key.dtype.kind not in "iu" or key.device is not x.device:
        return False
    return bool(x.ndim and key.ndim and x.size and key.size)


def gather(x: Array, key: Any) -> Array:
    """`x[key]`."""
    if (found := masked(x, key)) and found.places.size:
        shape = found.places.size, *found.rows.shape[1:]
        return Array._node(x.device, Gather(0), shape, x.dtype, x._as(found.rows), found.places)
    if _picks_rows(x, key):
        places = places_of(_Pick(key, 0, x.shape[0], 0), 0)
        assert isinstance(places, Array)
        return Array._node(x.device, Gather(0), key.shape + x.shape[1:], x.dtype, x, places)
    result = _gathered(x, key)
    items = key if isinstance(key, tuple) else (key,)
    if not result.ndim and not any(item is ... for item in items):
        return as_scalar(result)
    # In a graph, scalars select a copy in place of NumPy's view, so a write would be lost.
    others = [item for item in items if not isinstance(item, slice | EllipsisType | None)]
    views = all(is_scalar(item) and dtypes.result_type(item).kind in "iu" for item in others)
    return read_only(result) if views else result


def _gathered(x: Array, key: Any) -> Array:
    selection = select(x, key)
    shape, device = selection.rest.shape, x.device
    if not math.prod(selection.picked):
        return empty(shape, x.dtype, device=device)
    places = [asarray(places_of(pick, 0), device=device) for pick in selection.picks]
    if not selection.rest.size:
        return empty(shape, x.dtype, device=device)
    places = [each._as(broadcast("index", each._layout, selection.picked)) for each in places]
    before = len(shape) - len(selection.picked) - selection.after
    axes = [(pick.extent, pick.stride) for pick in selection.picks]
    rest = list(zip(shape, selection.rest.strides, strict=True))
    extents, strides = zip(
        *axes, *rest[:before], *rest[len(shape) - selection.after :], strict=True
    )
    source = x._as(layout_of(extents, strides, selection.rest.offset))
    return Array._node(device, Gather(before), shape, x.dtype, source, *places)


def _offsets(selection: _Selection, device: Device) -> Array:
    """Where each picked part starts; negative for one that a later one overwrites."""
    total: Any = selection.rest.offset
    for pick in sorted(selection.picks, key=lambda pick: isinstance(pick.places, Array)):
        places = places_of(pick, -1)
        part = places * pick.stride
        if isinstance(places, Array):
            part = apply(OPERATIONS["where"], places < 0, _NOWHERE, part)
        total = part + total
    if isinstance(total, Array):
        if total.size > MOST_OFFSETS:
            raise ValueError(f"assignment: expected at most 2**30 indices, got {total.size}")
        if total.size == 1:
            return total
        reach = sum(max((pick.extent - 1) * pick.stride, 0) for pick in selection.picks)
        return Array._node(
            device, LastOfEach(selection.rest.offset + reach + 1), total.shape, dtypes.int64, total
        )
    flat = np.ravel(total)
    if not np.all(flat[1:] > flat[:-1]):
        last = flat.size - 1 - np.unique(flat[::-1], return_index=True)[1]
        flat, given = np.full_like(flat, _NOWHERE), flat
        flat[last] = given[last]
    return asarray(flat.reshape(selection.picked), device=device)


def scatter(x: Array, key: Any, value: Any) -> None:
    """`x[key] = value`. Where places repeat, the last value stays."""
    if isinstance(value, Array):
        conversion.device_of("assignment", (x, value))
    by_mask = isinstance(key, Array) and key.dtype is dtypes.bool
    single = type(value) in dtypes.NUMBERS or not np.ndim(value)
    if by_mask and single and key.shape == x.shape[: key.ndim]:
        value = full((), value, x.dtype, device=x.device)
        mask = key[..., *[None] * (x.ndim - key.ndim)]
        return assign(x, apply(OPERATIONS["where"], mask, value, x))

    if found := masked(x, key):
        (_, *row), (stride, *strides), count = (
            found.rows.shape,
            found.rows.strides,
            found.places.size,
        )
        rest = layout_of((count, *row), (0, *strides), 0)
        selection = _Selection([], (count,), len(row), rest)
    else:
        selection = select(x, key)
    rest = selection.rest
    values = conversion.assigned(value, x)
    if isinstance(values, Array):
        values = fitted("assignment", values, rest)
    else:
        values = nodes.number(values, x.dtype)
    if math.prod(selection.picked):
        offsets = (
            found.places * stride + found.rows.offset if found else _offsets(selection, x.device)
        )
        offsets = offsets[..., *[None] * selection.after]
        if rest.size:
            nodes.write(x, Scatter(layout_of(rest.shape, rest.strides, 0)), values, offsets)
    return None


@memoized
def take(x: Any, indices: Any, /, axis: int | None = None, *, mode: str = "raise") -> Array:
    """The elements at `indices` along an axis, or of the flattened array."""
    array = asarray(x, device=conversion.device_of("take", (x, indices)))
    if axis is None:
        array, axis = array.reshape(-1), 0
    if isinstance(indices, Array | np.ndarray) and indices.dtype.kind == "b":
        indices = indices.astype(dtypes.int64)
    axis = axis_of("take", axis, array.ndim)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: expected mode 'raise', 'wrap' or 'clip', got {mode!r}")
    if mode != "raise" and (extent := array.shape[axis]):
        given = asarray(indices, device=array.device).astype(dtypes.int64, casting="same_kind")
        indices = given % extent if mode == "wrap" else given.clip(0, extent - 1)
    key = *[slice(None)] * axis, indices
    return as_scalar(_gathered(array, key))


@memoized
def take_along_axis(x: Any, indices: Any, /, axis: int | None = -1) -> Array:
    """For each line along an axis, its elements at the matching line of `indices`."""
    array, indices = kernels.operands("take_along_axis", x, indices)
    if axis is None:
        array, axis = array.reshape(-1), 0
    axis = axis_of("take_along_axis", axis, array.ndim)
    if indices.ndim != array.ndim:
        raise ValueError(
            f"take_along_axis: expected {array.ndim}-d indices, got shape {indices.shape}"
        )
    if indices.dtype.kind not in "iu":
        raise IndexError(f"take_along_axis: expected integer indices, got {indices.dtype}")
    key = [
        arange(size, device=array.device)[:, *[None] * (array.ndim - place - 1)]
        for place, size in enumerate(array.shape)
    ]
    key[axis] = indices
    return gather(array, tuple(key))


def ix_(*vectors: Any) -> tuple[Array, ...]:
    """Indices that select the grid of these places, or masks, along the first axes."""
    lines = [
        v.nonzero()[0] if v.dtype.kind == "b" else v for v in kernels.operands("ix_", *vectors)
    ]
    if any(line.ndim != 1 for line in lines):
        raise ValueError(f"ix_: expected vectors, got shapes {[line.shape for line in lines]}")
    return tuple(v[*[None] * n, :, *[None] * (len(lines) - n - 1)] for n, v in enumerate(lines))


def unravel_index(indices: Any, /, shape: Any, order: str = "C") -> tuple[Array, ...]:
    """For each axis of `shape`, where these places in C order, or "F", lie along it."""
    if order == "F":
        return unravel_index(indices, shape_of("unravel_index", shape)[::-1])[::-1]
    if order != "C":
        raise ValueError(f"unravel_index: expected order 'C' or 'F', got {order!r}")
    flat = asarray(indices).astype(dtypes.int64, casting="same_kind")
    grid = dense(shape_of("unravel_index", shape))
    if ((flat < 0) | (flat >= grid.size)).any():
        raise ValueError(f"unravel_index: expected places from 0 to below {grid.size}, got others")
    return tuple(flat // s % n for n, s in zip(grid.shape, grid.strides, strict=True))


class Flat:
    """From `Array.flat`."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Array]:
        return iter(self._array.reshape(-1))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._array.read().reshape(-1), dtype)

    def __getitem__(self, key: Any) -> Array:
        return self._array.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        require_writable("assignment", self._array)
        row = self._array.reshape(-1)
        if np.ndim(value) and (values := conversion.assigned(value, row)).size:
            # The values are taken in turn, and start again when they run out.
            wanted = row[key]
            turns = arange(wanted.size, device=row.device) % values.size
            value = values if values.size == wanted.size else take(values, turns)
            value = value.reshape(wanted.shape)
        row[key] = value
        if row._cell is not self._array._cell:
            self._array[...] = row.reshape(self._array.shape)
