"""Reading and writing at the places that a tensor names."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import metalcore as mc
from metalcore import Array, nn
from metalcore.array.scatter_fold import scatter_fold
from metalcore.integrations.torch.operations.movement import along
from metalcore.integrations.torch.operations.order import widened
from metalcore.integrations.torch.operations.table import define, implements

_FOLDS = {
    "sum": mc.add,
    "add": mc.add,
    "mean": mc.add,
    "prod": mc.multiply,
    "multiply": mc.multiply,
    "amax": mc.maximum,
    "amin": mc.minimum,
}


def _from_start(index: Array, extent: int) -> Array:
    """Our indexing counts a negative place from the end, so those are sent out of range."""
    return mc.where(index < 0, extent, index)


def _key(indices: Sequence[Array | None]) -> tuple[Any, ...]:
    return *(slice(None) if index is None else index for index in indices), ...


def _grid(x: Array, dim: int, index: Array) -> tuple[Array, ...]:
    """The key of `gather` and `scatter`."""
    shape = index.shape or (1,)
    key = [
        mc.arange(size, device=x.device).reshape(size, *[1] * (len(shape) - axis - 1))
        for axis, size in enumerate(shape)
    ]
    key[dim] = _from_start(index.reshape(shape), x.shape[dim])
    return tuple(key)


@implements("gather")
def _gather(x: Array, dim: int, index: Array, sparse_grad: bool) -> Any:
    if not index.size:
        return index
    x = mc.atleast_1d(x)
    return x[_grid(x, dim, index)].reshape(index.shape)


@implements("index_select")
def _index_select(x: Array, dim: int, index: Array) -> Array:
    if not x.ndim:
        return _index_select(x[None], 0, index).reshape(())
    return x[along(x, dim, _from_start(index.reshape(-1), x.shape[dim]))]


@implements("embedding")
def _embedding(weight: Array, indices: Array, *gradient_options: Any) -> Array:
    return weight[_from_start(indices, len(weight)), ...]


@implements("embedding_dense_backward")
def _embedding_backward(g: Array, indices: Array, rows: int, padding: int, scaled: bool) -> Array:
    places = mc.where(indices == padding, -1, indices).reshape(-1)
    zeros = mc.zeros((rows, g.shape[-1]), g.dtype, device=g.device)
    sums = scatter_fold("sum", zeros, places, g.reshape(len(places), g.shape[-1]))
    if not scaled:
        return sums
    counts = scatter_fold("sum", mc.zeros(rows, mc.int64, device=g.device), places, places * 0 + 1)
    return sums / mc.maximum(counts, 1).astype(widened(g).dtype)[:, None]


@implements("embedding_renorm")
def _renormalize(weight: Array, indices: Array, max_norm: float, norm_type: float) -> Array:
    result = weight.copy()
    nn.embedding(indices, result, None, max_norm, norm_type)
    return result


@implements("index_put")
def _index_put(x: Array, indices: Sequence[Any], values: Array, accumulate: bool) -> Array:
    mask = indices[0] if len(indices) == 1 else None
    if mask is not None and mask.dtype == mc.bool and values.size == 1:
        value, mask = values.reshape(()), mask[..., *[None] * (x.ndim - mask.ndim)]
        return mc.where(mask, x + value if accumulate else value, x)
    result = x.copy()
    if accumulate:
        mc.add.at(result, _key(indices), values)
    else:
        result[_key(indices)] = values
    return result


@implements("scatter", "scatter_reduce")
def _scatter(
    x: Array, dim: int, index: Array, values: Any, reduce: str = "", include_self: bool = True
) -> Any:
    if not index.size:
        return x
    result = mc.atleast_1d(x).copy()
    key = _grid(result, dim, index)
    if isinstance(values, Array):
        values = mc.atleast_1d(values)[tuple(map(slice, index.shape or (1,)))]
    if not reduce or not include_self:
        # One of a place's own values changes no extreme.
        result[key] = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, values)
    if reduce:
        _FOLDS[reduce].at(result, key, values)
    if reduce == "mean":
        counts = mc.full(result.shape, int(include_self), result.dtype, device=x.device)
        mc.add.at(counts, key, 1)
        divide = mc.floor_divide if x.dtype.kind in "iu" else mc.divide
        result = divide(result, mc.maximum(counts, 1))
    return result.reshape(x.shape)


@implements("masked_scatter")
def _masked_scatter(x: Array, mask: Array, source: Array) -> Any:
    x, mask = mc.broadcast_arrays(x, mask)
    if not source.size or not x.size:
        return x
    places = mc.where(mask, mc.cumsum(mask).reshape(x.shape) - 1, 0)
    return mc.where(mask, source.reshape(-1)[places, ...], x)


@implements("masked_scatter_backward")
def _masked_scatter_backward(g: Array, mask: Array, shape: Sequence[int]) -> Array:
    g, mask = (x.reshape(-1) for x in mc.broadcast_arrays(g, mask))
    zeros = mc.zeros(math.prod(shape), g.dtype, device=g.device)
    return scatter_fold("sum", zeros, mc.where(mask, mc.cumsum(mask) - 1, -1), g).reshape(shape)


@implements("put")
def _put(x: Array, index: Array, values: Array, accumulate: bool) -> Array:
    key = [index.reshape(-1)]
    return _index_put(x.reshape(-1), key, values.reshape(-1), accumulate).reshape(x.shape)


@implements("index_reduce")
def _index_reduce(x: Array, dim: int, index: Array, values: Array, *how: Any, **more: Any) -> Any:
    values = mc.atleast_1d(values)
    places = index.reshape(index.size, *[1] * (values.ndim - 1 - dim % values.ndim))
    return _scatter(x, dim, mc.broadcast_to(places, values.shape), values, *how, **more)


def _bags(indices: Array, offsets: Array) -> Any:
    return mc.searchsorted(offsets, mc.arange(len(indices), device=indices.device), "right") - 1


@implements("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    weight: Array,
    indices: Array,
    offsets: Array,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Array | None,
    include_last_offset: bool,
    padding: int,
) -> tuple[Array, ...]:
    """With each index's bag, the sizes of the bags, and for `mode` 2 the rows that were largest."""
    count, device = len(offsets) - include_last_offset, weight.device
    bags = _bags(indices, offsets)
    kept = mc.where(indices == padding, -1, bags)
    rows = widened(_embedding(weight, indices))
    rows = rows if weights is None else rows * weights[:, None]
    sizes = scatter_fold("sum", mc.zeros(count, mc.int64, device=device), kept, mc.ones_like(kept))
    start = mc.full(
        (count, weight.shape[1]), -math.inf if mode == 2 else 0, rows.dtype, device=device
    )
    result = scatter_fold("max" if mode == 2 else "sum", start, kept, rows)
    if mode != 2:
        divisor = mc.maximum(sizes, 1).astype(rows.dtype)[:, None] if mode else 1
        return result / divisor, bags, sizes, sizes
    won = mc.where(rows == result[mc.clip(bags, 0, count - 1)], indices[:, None], 0)
    largest = scatter_fold("max", mc.zeros(start.shape, won.dtype, device=device), kept, won)
    return mc.where(sizes[:, None] > 0, result, 0), bags, sizes, largest


@implements("_embedding_bag_backward")
def _embedding_bag_backward(g: Array, indices: Array, offsets: Array, *rest: Any) -> Any:
    _, sizes, largest, rows, scaled, mode, _, weights, padding = rest
    g = widened(g)
    if mode == 2:
        zeros = mc.zeros((rows, g.shape[1]), g.dtype, device=g.device)
        return _scatter(zeros, 0, largest, mc.where(sizes[: len(g), None] > 0, g, 0), "sum")
    g = g / mc.maximum(sizes[: len(g), None], 1).astype(g.dtype) if mode else g
    each = nn.pad(g, (0, 0, 0, 1))[_bags(indices, offsets)]  # Some may follow the last bag.
    each = each if weights is None else each * weights[:, None]
    return _embedding_backward(each, indices, rows, padding, scaled)


@implements("_embedding_bag_per_sample_weights_backward")
def _bag_weights_backward(
    g: Array, weight: Array, indices: Array, offsets: Array, *rest: Any
) -> Any:
    each = nn.pad(widened(g), (0, 0, 0, 1))[_bags(indices, offsets)]
    return mc.where(indices == rest[-1], 0, (each * weight[indices]).sum(1))


define(
    index=lambda x, indices: x[_key(indices)],
    scatter_add=lambda x, dim, index, values: _scatter(x, dim, index, values, "sum"),
    nonzero=mc.argwhere,
    masked_select=lambda x, mask: operator.getitem(*mc.broadcast_arrays(x, mask)),
    _local_scalar_dense=lambda x: x.read().item(),
)
