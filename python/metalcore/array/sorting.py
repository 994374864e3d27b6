"""Stable sorts and binary search, in NumPy's order: NaN is last, and -0 equals 0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array import kernels, sort_launch
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import astype, zeros
from metalcore.array.indexing import take, take_along_axis
from metalcore.array.manipulation import moveaxis, reshape
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of
from metalcore.graph.memo import memoized

__all__ = ["argsort", "lexsort", "searchsorted", "sort"]

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def exact_operands(operation: str, *given: Any) -> tuple[Array, ...]:
    """As `kernels.operands`, but a Python float stays float64: rounding it would move it."""
    return tuple(kernels.operands(operation, *given, floats=dtypes.float64))


def _sort_rows(x: Array, descending: bool, indexed: bool) -> Array:
    """Real values along the last axis, or if `indexed` the positions that sort them."""
    if x.size == 0:
        return zeros(x.shape, dtype=dtypes.int64 if indexed else x.dtype, device=x.device)
    length = x.shape[-1]
    if length > sort_launch.MAX_LENGTH:
        raise ValueError(
            f"sort: expected an axis of at most {sort_launch.MAX_LENGTH} elements, got {length}"
        )
    op = sort_launch.Sort(x.dtype, descending, indexed)
    return Array._node(x.device, op, x.shape, dtypes.int64 if indexed else x.dtype, x)


def _real_keys(x: Array) -> list[Array]:
    """The least significant first. Complex numbers go first by which of their parts are NaN."""
    if x.dtype.kind != "c":
        return [x]
    real, imag = (astype(ew.isnan(part), dtypes.uint8) for part in (x.real, x.imag))
    return [x.imag, x.real, 2 * real + imag]


def _order_by(keys: Sequence[Array], descending: bool) -> Array:
    first, *rest = (part for key in keys for part in _real_keys(key))
    order = _sort_rows(first, descending, True)
    for key in rest:
        finer = _sort_rows(take_along_axis(key, order, axis=-1), descending, True)
        order = take_along_axis(order, finer, axis=-1)
    return order


@memoized
def _sort(
    operation: str, given: Any, axis: int | None, kind: Any, descending: bool, indexed: bool
) -> Array:
    (x,) = kernels.operands(operation, given)
    if kind not in _KINDS:
        raise ValueError(f"{operation}: expected a kind among {_KINDS[1:]}, got {kind!r}")
    if axis is None or (indexed and x.ndim == 0):
        x = reshape(x, (-1,))
    axis = axis_of(operation, -1 if axis is None else axis, x.ndim)
    rows = moveaxis(x, axis, -1)
    if x.dtype.kind == "c":
        order = _order_by([rows], bool(descending))
        result = order if indexed else take_along_axis(rows, order, axis=-1)
    else:
        result = _sort_rows(rows, bool(descending), indexed)
    return moveaxis(result, -1, axis)


def sort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """A sorted copy; of the flattened array if `axis` is `None`. Every `kind` is stable."""
    return _sort("sort", x, axis, kind, descending, False)


def argsort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """The positions that would sort `x`. Equal elements keep their order, in either direction."""
    return _sort("argsort", x, axis, kind, descending, True)


def lexsort(keys: Any, axis: int = -1) -> Array:
    """The positions that sort by the last of `keys`, and break ties by the earlier ones."""
    arrays = exact_operands("lexsort", *keys)
    shapes = {key.shape for key in arrays}
    if len(shapes) != 1:
        raise ValueError(f"lexsort: expected keys of one shape, got {sorted(shapes)}")
    axis = axis_of("lexsort", axis, arrays[0].ndim)
    return moveaxis(_order_by([moveaxis(key, axis, -1) for key in arrays], False), -1, axis)


@memoized
def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Array:
    """For each of `x2`, where it would go in `x1`, which is sorted or is put in order by `sorter`."""
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: expected side 'left' or 'right', got {side!r}")
    haystack, needles = exact_operands("searchsorted", x1, x2)
    if haystack.ndim != 1:
        raise ValueError(f"searchsorted: expected a 1-D array to search, got {haystack.shape}")
    if sorter is not None:
        _, sorter = kernels.operands("searchsorted", haystack, sorter)
        if sorter.shape != haystack.shape:
            raise ValueError(
                f"searchsorted: expected a sorter of shape {haystack.shape}, got {sorter.shape}"
            )
        haystack = take(haystack, sorter)
    if haystack.size == 0 or needles.size == 0:
        return as_scalar(zeros(needles.shape, dtype=dtypes.int64, device=haystack.device))
    dtype = dtypes.result_type(haystack, needles)
    op = sort_launch.Search(dtype, side == "right")
    inputs = (astype(each, dtype, copy=False) for each in (haystack, needles))
    return as_scalar(Array._node(haystack.device, op, needles.shape, dtypes.int64, *inputs))
