"""Order statistics. A few of a long row are selected by their digits, and others read from a sorted
copy. None waits for the device."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array import reductions
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import asarray, asnumpy, full
from metalcore.array.indexing import take_along_axis
from metalcore.array.joining import concat
from metalcore.array.manipulation import broadcast_to, expand_dims, moveaxis
from metalcore.array.sort_launch import MAX_LENGTH, Select
from metalcore.array.sorting import argsort, sort
from metalcore.graph import dtypes
from metalcore.graph.layout import Shape, axes_of, axis_of
from metalcore.graph.memo import memoized

_MOST_SELECTED, _SHORTEST_SELECTED = 6, 1 << 15
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
"""Hyndman and Fan's alpha and beta."""
_CHOOSING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
_METHODS = ("linear", "midpoint", "averaged_inverted_cdf", *_CHOOSING, *_PLOTTING_POSITIONS)


def _rows(name: str, x: Array, axis: Any, skip_nan: bool) -> tuple[Array, Array, Shape]:
    """The axes as one last axis, how many of each row count, and the axes."""
    axes = axes_of(name, axis, x.ndim)
    moved = moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
    kept, length = moved.shape[: x.ndim - len(axes)], math.prod(x.shape[a] for a in axes)
    rows = moved.reshape(*kept, length) if length else full((*kept, 1), math.nan, device=x.device)
    if skip_nan:
        return rows, reductions.count_nonzero(rows == rows, -1, keepdims=True), axes
    return rows, full((1,) * rows.ndim, length, device=x.device), axes


def _at(rows: Array, counts: Array, *places: Array) -> list[Array]:
    """What sorting would put at these places. NaN sorts last, and a row that counts one gives it."""
    last, width = ew.maximum(counts - 1, 0), places[0].shape[-1]
    ranks = ew.clip(concat(places, -1), 0, last).astype(dtypes.int64)
    few = (
        0 < ranks.shape[-1] <= _MOST_SELECTED and _SHORTEST_SELECTED <= rows.shape[-1] <= MAX_LENGTH
    )
    if few and rows.size and rows.dtype.kind != "c":
        ranks = broadcast_to(ranks, (*rows.shape[:-1], ranks.shape[-1]))
        found = Array._node(rows.device, Select(rows.dtype), ranks.shape, rows.dtype, rows, ranks)
        if dtypes.kind_of(rows.dtype) == "f":
            spoiled = ew.isnan(rows.max(-1, keepdims=True)) & (counts == rows.shape[-1])
            found = ew.where(spoiled, math.nan, found)
    else:
        rows = sort(rows)
        found = take_along_axis(rows, ranks)
        if dtypes.kind_of(rows.dtype) in "fc":
            end = take_along_axis(rows, last)
            found = ew.where(ew.isnan(end), end, found)
    return [found[..., n * width : (n + 1) * width] for n in range(len(places))]


def _median(name: str, a: Any, axis: Any, keepdims: bool, skip_nan: bool) -> Array:
    x = asarray(a)
    kind = x.dtype if dtypes.kind_of(x.dtype) in "fc" else dtypes.float64
    rows, counts, axes = _rows(name, x, axis, skip_nan)
    wide = dtypes.result_type(kind, dtypes.float32)
    low, high = (each.astype(wide) for each in _at(rows, counts, (counts - 1) // 2, counts // 2))
    middle = ew.where(low == high, low, (low + high) / 2).astype(kind)[..., 0]
    return expand_dims(middle, axes) if keepdims else as_scalar(middle)


@memoized
def median(
    a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """The middle value, or the mean of the middle two. The input is never overwritten."""
    return _median("median", a, axis, keepdims, False)


def nanmedian(
    a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """The median of what is not NaN."""
    return _median("nanmedian", a, axis, keepdims, True)


def _place(method: str, n: Array, q: Array) -> Array:
    """Where the quantile lies among `n` sorted values, counted from 0."""
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        return n * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "inverted_cdf":
        return ew.ceil(n * q - 1)
    if method == "averaged_inverted_cdf":
        return (ew.ceil(n * q - 1) + ew.floor(n * q)) / 2
    if method == "closest_observation":
        return ew.rint(n * q) - 1
    place = (n - 1) * q
    if method == "midpoint":
        return (ew.floor(place) + ew.ceil(place)) / 2
    rounding = {"lower": ew.floor, "higher": ew.ceil, "nearest": ew.rint}
    return rounding[method](place) if method in rounding else place


def _quantile(name: str, a: Any, q: Any, axis: Any, method: str, keepdims: bool) -> Array:
    x, most = asarray(a), 100 if name.endswith("percentile") else 1
    fractions = np.true_divide(asnumpy(q), most)
    if x.dtype.kind in "bc":
        raise TypeError(f"{name}: expected real numbers, got {x.dtype}")
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError(f"{name}: expected q from 0 to {most}, got {q}")
    if method not in _METHODS:
        raise ValueError(f"{name}: expected a method among {_METHODS}, got {method!r}")
    rows, counts, axes = _rows(name, x, axis, name.startswith("nan"))
    place = _place(method, counts, asarray(fractions.reshape(-1), dtypes.float64, device=x.device))
    if method in _CHOOSING:
        (result,) = _at(rows, counts, ew.floor(place))
    else:
        kind = dtypes.result_type(x, 1.0 if type(q) in (int, float) else fractions.dtype)
        low, high = (
            x.astype(kind) for x in _at(rows, counts, ew.floor(place), ew.floor(place) + 1)
        )
        part, gap = (place - ew.floor(place)).astype(kind), high - low
        result = ew.where(part < 0.5, low + gap * part, high - gap * (1 - part))
    kept = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
    return as_scalar(moveaxis(result, -1, 0).reshape((*fractions.shape, *kept)))


def _quantiles(name: str, meaning: str) -> Callable[..., Array]:
    def function(
        a: Any,
        q: Any,
        axis: Any = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array:
        return _quantile(name, a, q, axis, method, keepdims)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return memoized(function)


quantile = _quantiles("quantile", "The values below which the fractions `q` lie, by 13 methods.")
percentile = _quantiles("percentile", "`quantile`, with `q` from 0 to 100.")
nanquantile = _quantiles("nanquantile", "`quantile` of what is not NaN.")
nanpercentile = _quantiles("nanpercentile", "`percentile` of what is not NaN.")


def _check_places(name: str, x: Array, kth: Any, axis: int | None, kind: str) -> None:
    length = x.size if axis is None else x.shape[axis_of(name, axis, x.ndim)]
    places = asnumpy(kth)
    if places.dtype.kind not in "iu":
        raise TypeError(f"{name}: expected integers for kth, got {places.dtype}")
    if length and np.any((places < -length) | (places >= length)):
        raise ValueError(f"{name}: expected kth within {length} elements, got {kth}")
    if kind != "introselect":
        raise ValueError(f"{name}: expected the kind 'introselect', got {kind!r}")


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    """A sorted copy, which is partitioned at every place."""
    _check_places("partition", x := asarray(a), kth, axis, kind)
    return sort(x, axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    """The positions that sort `a`, and so partition it."""
    _check_places("argpartition", x := asarray(a), kth, axis, kind)
    return argsort(x, axis)


def sort_complex(a: Any) -> Array:
    """Sorted by real and then imaginary part, as complex numbers."""
    x = asarray(a)
    narrow = x.dtype is dtypes.complex64 or (x.dtype.kind in "iu" and x.itemsize <= 2)
    return sort(x).astype(dtypes.complex64 if narrow else dtypes.complex128, copy=False)
