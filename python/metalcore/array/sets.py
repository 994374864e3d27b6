"""Distinct elements, and membership. The `unique` functions wait for the size of their result."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

from metalcore.array import elementwise as ew
from metalcore.array import kernels, reductions
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import arange, empty, full
from metalcore.array.indexing import take
from metalcore.array.manipulation import moveaxis, reshape
from metalcore.array.scan import cumulative_sum, flatnonzero
from metalcore.array.sorting import argsort, exact_operands, lexsort, searchsorted, sort
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of

__all__ = ["isin", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAllResult(NamedTuple):
    """From `unique_all`."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    """From `unique_counts`."""

    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    """From `unique_inverse`."""

    values: Array
    inverse_indices: Array


class _Runs:
    """The runs of equal items once `x` is sorted. An item is an element of 1-D, or a row of 2-D."""

    def __init__(self, x: Array, *, indexed: bool, equal_nan: bool = False) -> None:
        count = x.shape[0]
        if x.ndim == 2:
            self.order = lexsort(x.T[::-1]) if x.size else arange(count, device=x.device)
        elif indexed:
            self.order = argsort(x)
        self.sorted = take(x, self.order, axis=0) if indexed or x.ndim == 2 else sort(x)

        differs = self.sorted[1:] != self.sorted[:-1]
        if x.ndim == 2:
            differs = reductions.any(differs, axis=1)
        elif equal_nan and dtypes.kind_of(x.dtype) in "fc":
            differs = differs & ~ew.isnan(self.sorted[:-1])
        self.is_edge = full((count + 1,), True, dtype=dtypes.bool, device=x.device)
        self.is_edge[1:count] = differs
        self.edges = flatnonzero(self.is_edge)

    @cached_property
    def values(self) -> Array:
        return take(self.sorted, self.edges[:-1], axis=0)

    def indices(self) -> Array:
        return take(self.order, self.edges[:-1])

    def inverse(self, shape: tuple[int, ...]) -> Array:
        result = empty(self.order.shape, dtype=dtypes.int64, device=self.order.device)
        result[self.order] = cumulative_sum(self.is_edge[:-1]) - 1
        return reshape(result, shape)

    def counts(self) -> Array:
        return self.edges[1:] - self.edges[:-1]


def unique_values(x: Any, /) -> Array:
    """The distinct elements, sorted. Each NaN is distinct, here and in the other `unique_*`."""
    (x,) = kernels.operands("unique_values", x)
    return _Runs(reshape(x, (-1,)), indexed=False).values


def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs."""
    (x,) = kernels.operands("unique_counts", x)
    runs = _Runs(reshape(x, (-1,)), indexed=False)
    return UniqueCountsResult(runs.values, runs.counts())


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct elements, and the indices into them that rebuild `x`."""
    (x,) = kernels.operands("unique_inverse", x)
    runs = _Runs(reshape(x, (-1,)), indexed=True)
    return UniqueInverseResult(runs.values, runs.inverse(x.shape))


def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct elements, where each first occurs, the inverse indices and the counts."""
    (x,) = kernels.operands("unique_all", x)
    runs = _Runs(reshape(x, (-1,)), indexed=True)
    return UniqueAllResult(runs.values, runs.indices(), runs.inverse(x.shape), runs.counts())


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Array | tuple[Array, ...]:
    """NumPy's `unique`: of the elements, or of the slices along `axis`. It always sorts."""
    (x,) = kernels.operands("unique", ar)
    if axis is not None:
        axis = axis_of("unique", axis, x.ndim)
    if axis is None or x.ndim == 1:
        runs = _Runs(reshape(x, (-1,)), indexed=return_index or return_inverse, equal_nan=equal_nan)
        values, shape = runs.values, x.shape
    else:
        count, *rest = (x := moveaxis(x, axis, 0)).shape
        runs = _Runs(reshape(x, (count, math.prod(rest))), indexed=True)
        values = moveaxis(reshape(runs.values, (runs.values.shape[0], *rest)), 0, axis)
        shape = (count,)
    extras = [
        *([runs.indices()] if return_index else []),
        *([runs.inverse(shape)] if return_inverse else []),
        *([runs.counts()] if return_counts else []),
    ]
    return (values, *extras) if extras else values


def isin(
    x1: Any, x2: Any, /, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Array:
    """Whether each of `x1` is among `x2`. NumPy's `assume_unique` and `kind` change nothing."""
    elements, members = exact_operands("isin", x1, x2)
    if members.size == 0:
        return full(elements.shape, bool(invert), dtype=dtypes.bool, device=elements.device)
    members = sort(members, axis=None)
    # Searching all but the last member keeps every place in range.
    nearest = take(members, searchsorted(members[:-1], elements))
    return as_scalar(nearest != elements if invert else nearest == elements, False)
