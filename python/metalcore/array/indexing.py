"""Indexing by arrays of integers or bools, with NumPy's rules."""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore.array import conversion, dtypes, fusion, geometry, kernels
from metalcore.array.activity import note, recording
from metalcore.array.core import (
    Array,
    apply,
    as_scalar,
    assign,
    is_scalar,
    read_only,
    require_writable,
)
from metalcore.array.creation import arange, asarray, empty, zeros
from metalcore.array.expressions import WORDS
from metalcore.array.forms import OPERATIONS
from metalcore.array.layout import Layout, Shape, axis_of, common_shape, dense, layout_of, shape_of
from metalcore.array.storage import LOCK, catch_up, release
from metalcore.runtime import Buffer, Kernel

_NOWHERE = -(2**56)
"""The offset of no element, as in `ops::offset`."""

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


def _kernel(x: Array, name: str, width: int = 4, capacity: int = 6) -> Kernel:
    return x.device.builtin("array/indexing.metal", name, WORD=WORDS[width], CAPACITY=capacity)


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


def _select(x: Array, key: Any) -> _Selection:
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
    return [_Pick(found, a, shape[a], strides[a]) for a, found in enumerate(index.nonzero(), axis)]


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


def _offsets(picks: list[_Pick]) -> Any:
    """The sum of each pick's place times its stride; on the host if all the places are."""
    total: Any = 0
    for pick in sorted(picks, key=lambda pick: isinstance(pick.places, Array)):
        if isinstance(pick.places, Array):
            part = apply(OPERATIONS["offset"], pick.places, pick.extent, pick.stride)
            total = part if type(total) is int else part + total
        else:
            _check_range(pick)
            total = total + pick.places.astype(np.int64) % pick.extent * pick.stride
    return total


def _verify(offsets: Array, picks: list[_Pick]) -> None:
    """Raises if any offset is of no element. The kernels skip those, so a graph can go on."""
    flag = zeros(1, dtypes.uint32, device=offsets.device)._storage.data
    _kernel(offsets, "verify")(kernels.reading(offsets), flag, grid=offsets.size)
    extents = [pick.extent for pick in picks]

    def check() -> None:
        if flag.read().any():
            raise IndexError(f"index: expected places within axes of sizes {extents}, got others")

    if (active := recording()) and offsets.device._handle.recording():
        active.checks.append(check)
    elif flag.read().any():
        for pick in picks:
            _check_range(pick)
        check()


def _move(
    name: str, x: Array, selection: _Selection, offsets: Array, values: Buffer, at: Layout
) -> None:
    device, rest = x.device, selection.rest
    spread = dense((*offsets.shape, *[1] * selection.after))
    layouts = [at, spread, rest]
    order = [dense(rest.shape), *layouts]
    axes = [a._replace(strides=a.strides[1:]) for a in geometry.by_output(rest.shape, order)]
    capacity = geometry.capacity_for(len(axes))
    planes = geometry.extent_of(axes[2:])
    origins = [layout.offset for layout in layouts]
    box = geometry.packed(device, "long", capacity, [planes], origins, axes)
    kernel = _kernel(x, name, x.itemsize, capacity)
    grid = axes[0].extent, axes[1].extent, planes
    kernel(values, kernels.reading(offsets), x._storage.data, box, grid=grid)
    note(x._storage, rest)
    if x._storage.loans and x._storage.lent():
        catch_up(x._storage)


def gather(x: Array, key: Any) -> Array:
    """`x[key]`."""
    result = _gathered(x, key)
    items = key if isinstance(key, tuple) else (key,)
    if not result.ndim and not any(item is ... for item in items):
        return as_scalar(result)
    # In a graph, scalars select a copy in place of NumPy's view, so a write would be lost.
    others = [item for item in items if not isinstance(item, slice | EllipsisType | None)]
    views = all(is_scalar(item) and dtypes.result_type(item).kind in "iu" for item in others)
    return read_only(result) if views else result


def _gathered(x: Array, key: Any) -> Array:
    selection = _select(x, key)
    result = empty(selection.rest.shape, x.dtype, device=x.device)
    if not math.prod(selection.picked):
        return result
    offsets = _offsets(selection.picks)
    if isinstance(offsets, Array):
        _verify(offsets, selection.picks)
    if result.size:
        offsets = asarray(offsets, device=x.device)
        with LOCK:
            kernels.eval(x)
            _move("gather", x, selection, offsets, result._storage.data, result._layout)
    return result


def _last_of_each(offsets: Any, selection: _Selection, x: Array) -> Array:
    """The offsets, with those that a later one repeats made to name no element."""
    if not isinstance(offsets, Array):
        flat = np.ravel(offsets)
        if not np.all(flat[1:] > flat[:-1]):
            last = flat.size - 1 - np.unique(flat[::-1], return_index=True)[1]
            flat, given = np.full_like(flat, _NOWHERE), flat
            flat[last] = given[last]
        return asarray(flat.reshape(selection.picked), device=x.device)
    if offsets.size > 1:
        grid = dense(tuple(pick.extent for pick in selection.picks))
        renumbered = [
            p._replace(stride=s) for p, s in zip(selection.picks, grid.strides, strict=True)
        ]
        slots = kernels.reading(_offsets(renumbered))
        winners = kernels.writing(zeros(grid.size, dtypes.uint32, device=x.device))
        _kernel(x, "claim")(slots, winners, grid=offsets.size)
        withdraw = _kernel(x, "withdraw")
        withdraw(slots, winners, kernels.writing(offsets), grid=offsets.size)
    return offsets


def scatter(x: Array, key: Any, value: Any) -> None:
    """`x[key] = value`. Where places repeat, the last value stays."""
    if x._layout.repeats():
        raise ValueError("assignment: expected a writable array, got a broadcast view")
    if isinstance(value, Array):
        conversion.device_of("assignment", (x, value))
    masked = isinstance(key, Array) and key.dtype is dtypes.bool
    if masked and not np.ndim(value) and key.shape == x.shape[: key.ndim]:
        value = asarray(value, x.dtype) if isinstance(value, Array) else np.asarray(value, x.dtype)
        mask = key[..., *[None] * (x.ndim - key.ndim)]
        return assign(x, apply(OPERATIONS["where"], mask, value, x))

    selection = _select(x, key)
    values: Any = asarray(value, x.dtype, device=x.device)
    values = fusion.fitted("assignment", values, selection.rest)
    if not math.prod(selection.picked):
        return None
    offsets = _offsets(selection.picks)
    if isinstance(offsets, Array):
        _verify(offsets, selection.picks)
    if selection.rest.size:
        offsets = _last_of_each(offsets, selection, x)
        with LOCK:
            data, start, strides = kernels.strided(
                values.copy() if values._storage is x._storage else values
            )
            release(x._storage)
            _move("scatter", x, selection, offsets, data, layout_of(values.shape, strides, start))
    return None


def take(x: Any, indices: Any, /, axis: int | None = None) -> Array:
    """The elements at `indices` along an axis, or of the flattened array."""
    array = asarray(x, device=conversion.device_of("take", (x, indices)))
    if axis is None:
        array, axis = array.reshape(-1), 0
    if isinstance(indices, Array | np.ndarray) and indices.dtype.kind == "b":
        indices = indices.astype(dtypes.int64)
    key = *[slice(None)] * axis_of("take", axis, array.ndim), indices
    return as_scalar(_gathered(array, key))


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


def unravel_index(indices: Any, /, shape: Any) -> tuple[Array, ...]:
    """For each axis of `shape`, where these places in C order lie along it."""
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
        row[key] = value
        if row._storage is not self._array._storage:
            self._array[...] = row.reshape(self._array.shape)
