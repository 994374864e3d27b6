"""New arrays made of the parts of others, and the parts of an array."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array import conversion, nodes
from metalcore.array.concatenation import concatenated
from metalcore.array.core import Array
from metalcore.array.creation import arange, asarray, empty_like, zeros
from metalcore.array.indexing import take
from metalcore.array.kernels import operands
from metalcore.array.manipulation import at_least, broadcast_to, diagonal, expand_dims, moveaxis
from metalcore.graph import dtypes
from metalcore.graph.layout import axes_of, axis_of, integers, shape_of
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Pad, PadMode


def _along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    return *[slice(None)] * axis, slice(start, stop)


def _resized(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    return *shape[:axis], size, *shape[axis + 1 :]


def _several(name: str, arrays: Any, dtype: Any = None) -> list[Array]:
    with conversion.meeting(None if dtype is None else dtypes.canonical(dtype)):
        parts = operands(name, *arrays)
    if not parts:
        raise ValueError(f"{name}: expected at least one array, got none")
    return parts


@memoized
def concat(
    arrays: Any, /, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    """The arrays joined along an axis; with `None`, their elements in one row."""
    parts = _several("concat", arrays, dtype)
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    first = parts[0]
    axis = axis_of("concat", axis, first.ndim)
    for part in parts:
        if part.ndim != first.ndim or _resized(part.shape, axis, 0) != _resized(
            first.shape, axis, 0
        ):
            raise ValueError(
                f"concat: expected shapes that differ only on axis {axis}, got {first.shape} and "
                f"{part.shape}"
            )
    kind = dtypes.result_type(*{part.dtype for part in parts}) if dtype is None else dtype
    for given in {part.dtype for part in parts}:
        if not dtypes.can_cast(given, kind, casting):
            raise TypeError(f"concat: expected a {casting} cast, got {given} to {kind}")
    return concatenated(parts, axis, dtypes.canonical(kind))


concatenate = concat


@memoized
def stack(arrays: Any, /, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    """Arrays of one shape, joined along a new axis."""
    parts = _several("stack", arrays, dtype)
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ValueError(f"stack: expected arrays of one shape, got {sorted(shapes)}")
    axis = axis_of("stack", axis, parts[0].ndim + 1)
    return concat([expand_dims(part, axis) for part in parts], axis, dtype=dtype, casting=casting)


@memoized
def vstack(arrays: Any, /, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    """The arrays joined as rows."""
    return concat(
        [at_least(part, 2) for part in _several("vstack", arrays, dtype)],
        dtype=dtype,
        casting=casting,
    )


@memoized
def hstack(arrays: Any, /, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    """The arrays joined as columns, or vectors end to end."""
    parts = [at_least(part, 1) for part in _several("hstack", arrays, dtype)]
    return concat(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


def column_stack(arrays: Any, /) -> Array:
    """Vectors, or matrices, joined as columns."""
    parts = _several("column_stack", arrays)
    return concat([part.reshape(part.size, 1) if part.ndim < 2 else part for part in parts], 1)


def dstack(arrays: Any, /) -> Array:
    """The arrays joined along their third axis."""
    parts = _several("dstack", arrays)
    return concat([at_least(p, 2)[..., None] if p.ndim < 3 else p for p in parts], 2)


def append(x: Any, /, values: Any, axis: int | None = None) -> Array:
    """`x`, and then `values`."""
    return concat([x, values], axis)


def unstack(x: Any, /, axis: int = 0) -> tuple[Array, ...]:
    """A view for each place along an axis."""
    array = moveaxis(x, axis, 0)
    return tuple(array[place, ...] for place in range(len(array)))


def array_split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views between the given places, or of that many parts of nearly one size."""
    array = asarray(x)
    axis = axis_of("split", axis, array.ndim)
    cuts = integers("split", "the places", indices_or_sections)
    if not np.ndim(indices_or_sections):
        if cuts[0] < 1:
            raise ValueError(f"split: expected at least one section, got {cuts[0]}")
        size, longer = divmod(array.shape[axis], cuts[0])
        cuts = tuple(part * size + min(part, longer) for part in range(1, cuts[0]))
    return [array[_along(axis, *ends)] for ends in itertools.pairwise([0, *cuts, None])]


def split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views between the given places, or of that many parts of one size."""
    parts = array_split(x, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape[axis] != parts[-1].shape[axis]:
        raise ValueError(
            f"split: expected a size that divides into {len(parts)}, got {np.shape(x)}"
        )
    return parts


@memoized
def roll(x: Any, /, shift: Any, axis: Any = None) -> Array:
    """`x` shifted along axes, with what leaves one end entering at the other."""
    array = asarray(x)
    if axis is None:
        return roll(array.reshape(-1), shift, 0).reshape(array.shape)
    totals = [0] * array.ndim
    given = integers("roll", "the shift", shift), integers("roll", "axes", axis)
    for steps, place in np.broadcast(*(np.array(each, object) for each in given)):
        totals[axis_of("roll", place, array.ndim)] += steps
    shifts = tuple(total % (size or 1) for size, total in zip(array.shape, totals, strict=True))
    return Array._node(array.device, Pad(shifts, "wrap"), array.shape, array.dtype, array)


@memoized
def tile(x: Any, /, repetitions: Any) -> Array:
    """`x` repeated as a whole, this many times along each axis."""
    counts = shape_of("tile", repetitions)
    array = at_least(x, len(counts))
    pairs = list(zip((1,) * (array.ndim - len(counts)) + counts, array.shape, strict=True))
    spread = array.reshape([size for pair in pairs for size in (1, pair[1])])
    tiled = broadcast_to(spread, [size for pair in pairs for size in pair])
    return tiled.reshape([count * size for count, size in pairs], copy=True)


@memoized
def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Array:
    """Each element of `x` repeated, all as often or each by its own count."""
    array = asarray(x).reshape(-1) if axis is None else asarray(x)
    axis = axis_of("repeat", axis or 0, array.ndim)
    shape = array.shape
    counts = repeats if isinstance(repeats, Array) else np.asarray(repeats)
    if counts.size and counts.dtype.kind not in "biu":
        raise TypeError(f"repeat: expected integer counts, got {counts.dtype}")
    if counts.shape not in ((), (1,), (shape[axis],)):
        raise ValueError(f"repeat: expected 1 or {shape[axis]} counts, got shape {counts.shape}")
    if counts.size and (least := int(counts.min() if counts.size > 1 else counts.item())) < 0:
        raise ValueError(f"repeat: expected no negative count, got {least}")
    if counts.size <= 1:
        count = int(counts.item()) if counts.size else 0
        spread = expand_dims(array, axis + 1)
        repeated = broadcast_to(spread, _resized(spread.shape, axis + 1, count))
        return repeated.reshape(_resized(shape, axis, shape[axis] * count), copy=True)
    if isinstance(counts, np.ndarray):
        return take(array, np.arange(shape[axis]).repeat(counts.astype(np.int64)), axis)
    ends = counts.astype(dtypes.int64).cumsum()
    places = arange(int(ends[-1]), device=array.device)
    return take(array, ends.searchsorted(places, side="right"), axis)


@memoized
def pad(
    x: Any, /, pad_width: Any, mode: PadMode = "constant", *, constant_values: Any = 0
) -> Array:
    """`x` with a border: of a `"constant"`, its `"edge"`, `"wrap"`, `"reflect"` or `"symmetric"`."""
    array = asarray(x)
    modes = ("constant", "edge", "wrap", "reflect", "symmetric")
    if mode not in modes:
        raise ValueError(f"pad: expected a mode of {modes}, got {mode!r}")
    widths = [shape_of("pad", pair) for pair in np.broadcast_to(pad_width, (array.ndim, 2))]
    before = tuple(width[0] for width in widths)
    shape = tuple(size + sum(width) for size, width in zip(array.shape, widths, strict=True))
    device, dtype = array.device, array.dtype
    if mode != "constant":
        if any(size == 0 and any(width) for size, width in zip(array.shape, widths, strict=True)):
            raise ValueError(f"pad: expected elements to extend by {mode!r}, got {array.shape}")
        return Array._node(device, Pad(before, mode), shape, dtype, array)
    values = np.broadcast_to(constant_values, (array.ndim, 2))
    uniform = not isinstance(constant_values, Array) and not np.ndim(constant_values)
    if array.size and array.ndim and uniform:
        value = nodes.number(values.flat[0], dtype)
        return Array._node(device, Pad(before, mode), shape, dtype, array, value)
    inner = [slice(start, start + size) for start, size in zip(before, array.shape, strict=True)]
    padded = empty_like(array, shape=shape)
    padded[*inner, ...] = array
    for axis, (low, high) in enumerate(values):
        padded[_along(axis, 0, inner[axis].start)] = low
        padded[_along(axis, inner[axis].stop, None)] = high
    return padded


def diag(x: Any, /, k: int = 0) -> Array:
    """Diagonal `k` of a matrix, or the matrix that has a vector there."""
    array = asarray(x)
    if array.ndim == 2:
        return diagonal(array, k)
    if array.ndim != 1:
        raise ValueError(f"diag: expected a vector or a matrix, got shape {array.shape}")
    matrix = zeros((array.size + abs(k),) * 2, array.dtype, device=array.device)
    matrix[max(-k, 0) :].reshape(-1)[max(k, 0) :: len(matrix) + 1][: array.size] = array
    return matrix


@memoized
def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """The differences between neighbours along an axis, taken `n` times."""
    array = conversion.operand("diff", x, prepend, append)
    _, prepend, append = operands("diff", array, prepend, append)
    axis = axis_of("diff", axis, array.ndim)
    if operator.index(n) < 0:
        raise ValueError(f"diff: expected an order of at least 0, got {n}")
    if n and (prepend is not None or append is not None):
        edge = _resized(array.shape, axis, 1)
        parts = [
            part if part.ndim else broadcast_to(part, edge)
            for part in (prepend, array, append)
            if part is not None
        ]
        array = concat(parts, axis)
    for _ in range(min(n, array.shape[axis])):
        later, earlier = array[_along(axis, 1, None)], array[_along(axis, None, -1)]
        array = later != earlier if array.dtype is dtypes.bool else later - earlier
    return array


def _slope(values: Array, spacing: Any, edge_order: int) -> Array:
    """Along the first axis. `spacing` is a number, or the coordinates."""
    if len(values) <= edge_order:
        raise ValueError(
            f"gradient: expected over {edge_order} points on an axis, got {len(values)}"
        )
    slope = empty_like(values)
    if not np.ndim(spacing):
        followed = isinstance(spacing, Array) and _core.is_followed(spacing)
        steps: Any = spacing.astype(values.dtype) if followed else float(spacing)
        slope[1:-1] = (values[2:] - values[:-2]) / (2 * steps)
        first = second = last = former = steps
    elif np.shape(spacing) != values.shape[:1]:
        raise ValueError(
            f"gradient: expected {len(values)} coordinates, got shape {np.shape(spacing)}"
        )
    else:
        steps = diff(conversion.operand("gradient", spacing, values) * 1.0)[
            :, *[None] * (values.ndim - 1)
        ]
        chords = diff(values, axis=0) / steps
        slope[1:-1] = (chords[:-1] * steps[1:] + chords[1:] * steps[:-1]) / (steps[:-1] + steps[1:])
        first, second, former, last = steps[:1], steps[1:2], steps[-2:-1], steps[-1:]
    start, end = (values[1:2] - values[:1]) / first, (values[-1:] - values[-2:-1]) / last
    if edge_order == 2:
        start = start + (start - (values[2:3] - values[1:2]) / second) * first / (first + second)
        end = end + (end - (values[-2:-1] - values[-3:-2]) / former) * last / (last + former)
    slope[:1], slope[-1:] = start, end
    return slope


def gradient(f: Any, /, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Central differences, one-sided at the ends; an array for each axis.

    A spacing is a number, or the coordinates along its axis.
    """
    array = conversion.operand("gradient", f, *spacings)
    array = array.astype(dtypes.result_type(array, 1.0), copy=False)
    axes = axes_of("gradient", axis, array.ndim)
    if len(spacings) not in (0, 1, len(axes)):
        raise TypeError(f"gradient: expected 1 or {len(axes)} spacings, got {len(spacings)}")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: expected an edge_order of 1 or 2, got {edge_order}")
    slopes = [
        moveaxis(_slope(moveaxis(array, place, 0), spacing, edge_order), 0, place)
        for place, spacing in zip(axes, itertools.cycle(spacings or (1,)))
    ]
    slopes = [slope if slope.contiguous else slope.copy() for slope in slopes]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)
