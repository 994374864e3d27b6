"""Counts of values in bins. The edges are worked out, and checked, on the host."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.array import elementwise as ew
from metalcore.array.conversion import operands
from metalcore.array.core import Array
from metalcore.array.creation import asarray, asnumpy, ones, zeros
from metalcore.array.joining import diff, stack
from metalcore.array.manipulation import broadcast_to
from metalcore.array.scatter_fold import scatter_fold
from metalcore.array.sorting import exact_operands, searchsorted
from metalcore.graph import dtypes
from metalcore.graph.memo import memoized


def _edges(name: str, x: Array, bins: Any, limits: Any, weighted: bool) -> NDArray[Any]:
    given: Any = None if limits is None else tuple(map(float, limits))
    if isinstance(bins, str):
        if weighted:
            raise TypeError(
                f"{name}: expected a number of bins or edges with weights, got {bins!r}"
            )
        return np.histogram_bin_edges(x.read(), bins, given)  # type: ignore[call-overload,no-any-return,unused-ignore]
    spans = limits is None and x.size and not np.ndim(bins)
    ends = _extremes(x).read() if spans else np.empty(0, x.dtype)
    return np.histogram_bin_edges(ends, asnumpy(bins), given)


def _flat(x: Array) -> Array:
    return (x.astype(dtypes.uint8) if x.dtype is dtypes.bool else x).reshape(-1)


def _spacing(edges: NDArray[Any], equal: bool) -> tuple[Any, Any]:
    """Bins to a unit if arithmetic can guess a value's bin, and the step if that gives the edges."""
    count, span = len(edges) - 1, float(edges[-1]) - float(edges[0])
    # Arithmetic must miss by less than a bin, for one step to mend it.
    if not equal or not 1e-30 < span < 1e30 or count * np.finfo(edges.dtype).eps > 1 / 8:
        return None, None
    step = (edges[-1] - edges[0]) / count
    again = np.array_equal(np.arange(count, dtype=edges.dtype) * step + edges[0], edges[:-1])
    return count / span, step if again else None


@partial(memoized, passed=range(4))
def _bins_of(low: Any, high: Any, scale: Any, step: Any, x: Array, line: Array) -> Array:
    """-1 for the values outside the edges. The last bin has its right edge too."""
    count = len(line) - 1
    if scale is None:
        place = searchsorted(line[1:-1], x, "right").astype(dtypes.int32)
    else:
        guess = (x.astype(line.dtype) - low) * scale
        place = ew.fmin(ew.fmax(guess, 0), count - 1).astype(dtypes.int32)
        # Where the edges can be computed again, that is several times quicker than looking them up.
        if step is not None:
            left, right = ((place + n).astype(line.dtype) * step + low for n in (0, 1))
        else:
            left, right = line[place], line[place + 1]
        place = ew.minimum(place - (x < left) + (x >= right), count - 1)
    return ew.where((x >= low) & (x <= high), place, -1)


@memoized
def _extremes(x: Array) -> Array:
    return stack([x.min(), x.max()])


@memoized
def _totals(places: Array, weights: Array | None, count: int) -> Array:
    """For each place below `count`, how often it occurs, or the sum of its weights."""
    if weights is None:
        each = broadcast_to(ones((), dtypes.uint32, device=places.device), places.shape)
        counts = scatter_fold("sum", zeros(count, each.dtype, device=places.device), places, each)
        return counts.astype(dtypes.int64)
    # Millions of terms would stall a sum in float32.
    wide = (
        weights.dtype
        if weights.dtype.kind in "biu"
        else dtypes.result_type(weights, dtypes.float64)
    )
    totals = scatter_fold("sum", zeros(count, wide, device=places.device), places, weights)
    return totals.astype(weights.dtype, copy=False)


def _histogram(
    name: str, samples: Sequence[Any], bins: Any, limits: Any, density: Any, weights: Any
) -> tuple[Array, ...]:
    *columns, weights = operands(name, *samples, weights, floats=dtypes.float64)
    if len(shapes := {x.shape for x in (*columns, weights) if x is not None}) > 1:
        raise ValueError(f"{name}: expected values and weights of one shape, got {sorted(shapes)}")
    if not len(columns) == len(bins) == len(limits):
        raise ValueError(
            f"{name}: expected bins and ranges for {len(columns)} axes, got {len(bins)} and {len(limits)}"
        )
    lines, count = [], 1
    places: Any = None
    for x, its_bins, its_limits in zip(
        map(_flat, map(asarray, columns)), bins, limits, strict=True
    ):
        edges = _edges(name, x, its_bins, its_limits, weights is not None)
        lines.append(line := asarray(edges, device=x.device))
        if (count := count * (len(edges) - 1)) >= 2**31:
            raise ValueError(f"{name}: expected fewer than 2**31 bins, got {count}")
        own = _bins_of(edges[0], edges[-1], *_spacing(edges, not np.ndim(its_bins)), x, line)
        if places is not None:
            own = ew.where((places | own) < 0, -1, places * (len(edges) - 1) + own)
        places = own
    totals = _totals(places, None if weights is None else weights.reshape(-1), count)
    totals = totals.reshape([line.size - 1 for line in lines])
    if density:
        totals = totals / totals.sum()
        for axis, line in enumerate(lines):
            totals = (
                totals / diff(line).astype(dtypes.float64)[:, *[None] * (len(lines) - axis - 1)]
            )
    return totals, *lines


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = False, weights: Any = None
) -> tuple[Array, ...]:
    """The count in each bin, and the edges. `bins` is a number of equal bins, or their edges.

    It may also name one of NumPy's estimators, such as `"auto"`, which reads the values on the host.
    """
    return _histogram("histogram", [a], [bins], [range], density, weights)


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    """The edges that `histogram` would take."""
    (x,) = exact_operands("histogram_bin_edges", a)
    edges = _edges("histogram_bin_edges", _flat(asarray(x)), bins, range, weights is not None)
    return asarray(edges, device=x.device)


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = False, weights: Any = None
) -> tuple[Array, ...]:
    """The count in each cell, and the edges in `x` and `y`. `bins` is for both, or a pair."""
    is_pair = len(bins) == 2 if isinstance(bins, Sequence) else np.shape(bins)[:1] == (2,)
    limits = (None, None) if range is None else range
    totals, *edges = _histogram(
        "histogram2d", [x, y], bins if is_pair else (bins, bins), limits, density, weights
    )
    return totals.astype(dtypes.float64, copy=False), *edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = False, weights: Any = None
) -> tuple[Array, list[Array]]:
    """The count in each cell, and the edges on each axis.

    `sample` is an array with a row for each point, or a list with a vector for each axis.
    """
    (table,) = exact_operands("histogramdd", sample)
    if table.ndim not in (1, 2):
        raise ValueError(f"histogramdd: expected a vector or a matrix, got shape {table.shape}")
    columns = [table] if table.ndim == 1 else list(table.T if hasattr(sample, "shape") else table)
    each = bins if isinstance(bins, Sequence) or np.ndim(bins) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    totals, *edges = _histogram("histogramdd", columns, each, limits, density, weights)
    return totals.astype(dtypes.float64, copy=False), edges


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """How often each integer from 0 occurs, or the sum of its weights. It waits for the largest."""
    places, weights = operands("bincount", x, weights, floats=dtypes.float64)
    if places.ndim != 1 or (weights is not None and weights.shape != places.shape):
        raise ValueError(f"bincount: expected a vector, and as many weights, got {places.shape}")
    if places.size and places.dtype.kind not in "biu":
        raise TypeError(f"bincount: expected integers, got {places.dtype}")
    least, most = _extremes(places).tolist() if places.size else (0, -1)
    if min(least, operator.index(minlength)) < 0:
        raise ValueError(f"bincount: expected nothing negative, got {min(least, minlength)}")
    if weights is not None:
        weights = weights.astype(dtypes.float64, copy=False, casting="safe")
    return _totals(places, weights, max(most + 1, minlength))


def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    """The bin of each value, among edges that rise or fall. It waits to see which they do."""
    values, edges = exact_operands("digitize", x, bins)
    if edges.ndim != 1 or "c" in (values.dtype.kind, edges.dtype.kind):
        raise TypeError(
            f"digitize: expected real values and a vector of edges, got {values.dtype} and {edges.dtype}{list(edges.shape)}"
        )
    side = "left" if right else "right"
    if (edges[1:] >= edges[:-1]).all():
        return searchsorted(edges, values, side)
    if not (edges[1:] <= edges[:-1]).all():
        raise ValueError(f"digitize: expected edges that only rise or only fall, got {bins}")
    return len(edges) - searchsorted(edges[::-1], values, side)
