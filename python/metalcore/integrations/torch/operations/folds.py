"""Reductions, scans, sorts, distances and Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from metalcore import Array
from metalcore.array.scatter_fold import scatter_fold
from metalcore.integrations.torch.operations.movement import along
from metalcore.integrations.torch.operations.order import converted, wide, widened
from metalcore.integrations.torch.operations.table import Function, define, implements

Dims = int | Sequence[int] | None


def _axes(x: Array, dims: Dims) -> Any:
    """To PyTorch an empty list means all the axes, and a 0-d tensor has an axis 0."""
    if not x.ndim:
        return None
    return dims if isinstance(dims, int) else tuple(dims or ()) or None


def _folding(fold: Function) -> Function:
    def function(x: Array, dims: Dims = None, keepdim: bool = False, dtype: Any = None) -> Any:
        x = x if dtype is None else widened(converted(x, dtype))
        return fold(x, _axes(x, dims), keepdims=keepdim)

    return function


def _with_places(fold: Function, place: Function) -> Function:
    return lambda *args: (_folding(fold)(*args), _folding(place)(*args))


def _scanning(scan: Function) -> Function:
    return lambda x, dim, dtype: scan(widened(converted(x, dtype)), _axes(x, dim)).reshape(x.shape)


for _name in ("sum", "prod", "mean", "amax", "amin", "argmax", "argmin"):
    implements(_name)(_folding(getattr(mc, _name)))
implements("any.default", "any.dim")(_folding(mc.any))
implements("any.dims")(
    lambda x, dims, keep: x != 0 if dims == [] else _folding(mc.any)(x, dims, keep)
)
implements("max.default")(_folding(mc.max))
implements("min.default")(_folding(mc.min))
implements("max.dim")(_with_places(mc.max, mc.argmax))
implements("min.dim")(_with_places(mc.min, mc.argmin))


def _running(extreme: Any, x: Array, dim: int) -> tuple[Array, Array]:
    """With the last place that had each value."""
    rows = mc.moveaxis(mc.atleast_1d(x), dim, -1)
    values, places = extreme.accumulate(rows, -1), mc.arange(rows.shape[-1], device=x.device)
    last = mc.maximum.accumulate(mc.where((rows == values) | mc.isnan(rows), places, 0), -1)
    return mc.moveaxis(values, -1, dim).reshape(x.shape), mc.moveaxis(last, -1, dim).reshape(
        x.shape
    )


define(
    cumsum=_scanning(mc.cumsum),
    cumprod=_scanning(mc.cumprod),
    cummax=partial(_running, mc.maximum),
    cummin=partial(_running, mc.minimum),
    logcumsumexp=lambda x, dim: mc.logaddexp.accumulate(mc.atleast_1d(widened(x)), dim).reshape(
        x.shape
    ),
)


@implements("var.correction")
def _variance(x: Array, dims: Dims, correction: float | None, keepdim: bool) -> Any:
    axes, x = _axes(x, dims), widened(x)
    mean = mc.mean(x, axes, keepdims=True)
    squares = mc.sum(mc.square(abs(x - mean)), axes, keepdims=keepdim)
    count = x.size // max(mean.size, 1)
    return squares / max(count - (1 if correction is None else correction), 0)


@implements("var_mean.correction")
def _variance_and_mean(x: Array, dims: Dims, correction: float | None, keepdim: bool) -> Any:
    mean = mc.mean(widened(x), _axes(x, dims), keepdims=keepdim)
    return _variance(x, dims, correction, keepdim), mean


@implements("linalg_vector_norm")
def _norm(x: Array, order: float, dims: Dims, keepdim: bool, dtype: Any) -> Any:
    x = widened(x) if x.dtype.kind == "c" else converted(x, wide(dtype))
    return mc.linalg.vector_norm(x, axis=_axes(x, dims), keepdims=keepdim, ord=order)


@implements("sort.default", "sort.stable")
def _sort(x: Array, dim: int = -1, descending: bool = False, stable: Any = True) -> Any:
    if not x.ndim:
        return x, mc.zeros_like(x)
    order = mc.argsort(x, dim, descending=descending)
    return mc.take_along_axis(x, order, dim), order


@implements("topk")
def _topk(x: Array, k: int, dim: int, largest: bool, sorted: bool) -> Any:
    if not x.ndim:
        return _sort(x)
    order = mc.argsort(x, dim, descending=largest)[along(x, dim, slice(k))]
    return mc.take_along_axis(x, order, dim), order


@implements("kthvalue")
def _ranked(x: Array, k: int | None, dim: int, keepdim: bool) -> Any:
    """With no `k` it is the median, which is NaN if any value is."""
    if not x.ndim:
        return _sort(x)
    count = x.shape[dim]
    found = [each[along(x, dim, [(k or (count + 1) // 2) - 1])] for each in _sort(x, dim)]
    if k is None:
        nans = mc.isnan(x)
        some, first = nans.any(dim, keepdims=True), nans.argmax(dim, keepdims=True)
        found[1] = mc.where(some, first, found[1])
        found[0] = mc.take_along_axis(x, found[1], dim)
    return found if keepdim else [mc.squeeze(each, dim) for each in found]


implements("median.dim")(lambda x, dim, keepdim: _ranked(x, None, dim, keepdim))
implements("median.default")(
    lambda x: _ranked(x.reshape(-1), None, 0, False)[0] if x.size else x.sum() * math.nan
)


@implements("bucketize.Tensor")
def _bucketize(x: Array, edges: Array, out_int32: bool, right: bool) -> Array:
    return mc.searchsorted(edges, x, "right" if right else "left")


@implements("searchsorted.Tensor")
def _search(
    rows: Array, x: Array, out_int32: bool, right: bool, side: str | None, sorter: Array | None
) -> Array:
    right = right or side == "right"
    if rows.ndim == 1:
        return mc.searchsorted(rows, x, "right" if right else "left", sorter)
    after = rows[..., None, :] > x[..., None] if right else rows[..., None, :] >= x[..., None]
    return (~after).sum(-1)


@implements("histc")
def _histogram(x: Array, bins: int, low: Any, high: Any) -> Array:
    x = x.reshape(-1).astype(mc.float64 if x.dtype == mc.float64 else mc.float32)
    if low == high:
        same = x.min() == x.max()
        low, high = x.min() - same, x.max() + same
    places = mc.minimum(((x - low) * bins / (high - low)).astype(mc.int64), bins - 1)
    places = mc.where((x >= low) & (x <= high), places, -1)
    return scatter_fold("sum", mc.zeros(bins, mc.int64, device=x.device), places, places * 0 + 1)


@implements("_cdist_forward")
def _distances(a: Array, b: Array, p: float, compute_mode: int | None = None) -> Any:
    gaps = widened(a)[..., None, :] - widened(b)[..., None, :, :]
    return mc.linalg.vector_norm(gaps, axis=-1, ord=p) if gaps.size else gaps.sum(-1)


@implements("_pdist_forward")
def _distances_within(x: Array, p: float) -> Any:
    return _distances(x, x, p)[np.triu_indices(len(x), 1)]


@implements("_cdist_backward")
def _distances_backward(g: Array, a: Array, b: Array, p: float, distances: Array) -> Any:
    gaps, whole = widened(a)[..., None, :] - widened(b)[..., None, :, :], distances[..., None]
    slope = abs(gaps) == whole if p == math.inf else (abs(gaps) / whole) ** (p - 1) * (p > 0)
    return (g[..., None] * mc.where(gaps == 0, 0, mc.sign(gaps) * slope)).sum(-2)


@implements("_pdist_backward")
def _distances_within_backward(g: Array, x: Array, p: float, distances: Array) -> Any:
    def square(pairs: Array) -> Array:
        upper = mc.zeros((len(x), len(x)), pairs.dtype, device=x.device)
        upper[np.triu_indices(len(x), 1)] = pairs
        return upper + upper.T

    return _distances_backward(square(g), x, x, p, square(distances))


def _scaled(x: Array, lengths: Sequence[int], normalization: int) -> Any:
    return x * math.prod(lengths) ** (-normalization / 2) if normalization else x


@implements("_fft_r2c")
def _fft_of_real(x: Array, dims: Sequence[int], normalization: int, onesided: bool) -> Any:
    spectrum = (mc.fft.rfftn if onesided else mc.fft.fftn)(x, axes=dims)
    return _scaled(spectrum, [x.shape[dim] for dim in dims], normalization)


@implements("_fft_c2r")
def _fft_to_real(x: Array, dims: Sequence[int], normalization: int, last: int) -> Any:
    lengths = [*(x.shape[dim] for dim in dims[:-1]), last]
    return _scaled(mc.fft.irfftn(x, lengths, dims, "forward"), lengths, normalization)


@implements("_fft_c2c")
def _fft(x: Array, dims: Sequence[int], normalization: int, forward: bool) -> Any:
    spectrum = mc.fft.fftn(x, axes=dims) if forward else mc.fft.ifftn(x, None, dims, "forward")
    return _scaled(spectrum, [x.shape[dim] for dim in dims], normalization)
