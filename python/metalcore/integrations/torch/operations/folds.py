"""Reductions, scans, sorts, distances and Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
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
define(cumsum=_scanning(mc.cumsum), cumprod=_scanning(mc.cumprod))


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
