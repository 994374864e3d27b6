"""Counts of values between edges. The edges are worked out, and checked, on the host."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.array import elementwise as ew
from metalcore.array.conversion import operands
from metalcore.array.core import Array
from metalcore.array.creation import arange, asarray, asnumpy, zeros
from metalcore.array.joining import concat, diff
from metalcore.array.sorting import argsort, searchsorted, sort
from metalcore.graph import dtypes

__all__ = ["histogram", "histogram2d"]


def _edges(name: str, x: Array, bins: Any, limits: Any) -> NDArray[Any]:
    if isinstance(bins, str):
        raise TypeError(f"{name}: expected a number of bins or their edges, got {bins!r}")
    spans = limits is None and x.size and not np.ndim(bins)
    ends = np.array([x.min().item(), x.max().item()] if spans else [], x.dtype)
    given = None if limits is None else tuple(map(float, limits))
    return np.histogram_bin_edges(ends, asnumpy(bins), given)  # type: ignore[arg-type]


def _totals(places: Array, weights: Array | None, count: int) -> Array:
    """For each place below `count`, how often it occurs, or the sum of its weights."""
    numbers = arange(count + 1, device=places.device)
    if weights is None:
        return diff(searchsorted(sort(places), numbers))
    order = argsort(places)
    places, sums = places[order], weights[order]
    starts = searchsorted(places, numbers)
    # Differences of one running sum would lose a light bin beside a heavy one.
    for step in (1 << power for power in range(places.size.bit_length())):
        sums[:-step] += ew.where(places[:-step] == places[step:], sums[step:], 0)
    padded = concat([sums, zeros(1, sums.dtype, device=sums.device)])
    return ew.where(diff(starts) > 0, padded[starts[:-1]], 0)


def _histogram(
    name: str, samples: Sequence[Any], bins: Any, limits: Any, density: bool, weights: Any
) -> tuple[Array, ...]:
    *columns, weights = operands(name, *samples, weights, floats=dtypes.float64)
    if len(shapes := {x.shape for x in (*columns, weights) if x is not None}) > 1:
        raise ValueError(f"{name}: expected values and weights of one shape, got {sorted(shapes)}")
    edges = []
    places: Any = 0
    inside: Any = True
    for column, its_bins, its_limits in zip(columns, bins, limits, strict=True):
        x = asarray(column).reshape(-1)
        line = asarray(_edges(name, x, its_bins, its_limits), device=x.device)
        places = places * (line.size - 1) + searchsorted(line[1:-1], x, "right")
        inside = inside & (x >= line[0]) & (x <= line[-1])
        edges.append(line)
    shape = [line.size - 1 for line in edges]
    count = math.prod(shape)
    flat = None if weights is None else weights.reshape(-1)
    totals = _totals(ew.where(inside, places, count), flat, count).reshape(shape)
    if density:
        totals = totals / totals.sum()
        for axis, line in enumerate(edges):
            totals = totals / diff(line)[:, *[None] * (len(edges) - axis - 1)]
    return totals, *edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[Array, ...]:
    """The count in each bin, and the edges. `bins` is a number of equal bins, or their edges."""
    return _histogram("histogram", [a], [bins], [range], density, weights)


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[Array, ...]:
    """The count in each cell, and the edges in `x` and `y`. `bins` is for both, or a pair."""
    is_pair = len(bins) == 2 if isinstance(bins, Sequence) else np.shape(bins)[:1] == (2,)
    limits = (None, None) if range is None else range
    totals, *edges = _histogram(
        "histogram2d", [x, y], bins if is_pair else (bins, bins), limits, density, weights
    )
    return totals.astype(dtypes.float64, copy=False), *edges
