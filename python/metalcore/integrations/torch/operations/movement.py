"""Views, copies and joins. No row writes, so a copy is its source."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import metalcore as mc
from metalcore import Array, nn
from metalcore.graph.layout import layout_of
from metalcore.integrations.torch.operations.order import converted, order_of, restored
from metalcore.integrations.torch.operations.table import define, derivative, implements


def along(x: Array, dim: int, index: Any) -> tuple[Any, ...]:
    """The key that applies `index` to one axis."""
    return *[slice(None)] * (dim % x.ndim), index, ...


@implements("alias", "clone", "_to_copy", "detach", "lift_fresh", "lift_fresh_copy")
def _same(x: Array, **options: Any) -> Array:
    return x


implements("prims.convert_element_type")(lambda x, dtype: x)


@implements("view.default", "_unsafe_view")
def _reshape(x: Array, shape: Sequence[int]) -> Array:
    return x.reshape(shape)


@implements("view.dtype")
def _bits_as(x: Array, dtype: Any) -> Array:
    return mc.ascontiguousarray(x).view(dtype).reshape(*x.shape[:-1], *[-1][: x.ndim])


@implements("expand")
def _expand(x: Array, shape: Sequence[int]) -> Array:
    extra = len(shape) - x.ndim
    return mc.broadcast_to(x, [x.shape[a - extra] if n < 0 else n for a, n in enumerate(shape)])


@implements("squeeze.dims")
def _squeeze(x: Array, dims: Sequence[int]) -> Array:
    return mc.squeeze(x, tuple(dim for dim in dims if x.ndim and x.shape[dim] == 1))


@implements("slice.Tensor", "slice_copy.Tensor")
def _slice(x: Array, dim: int, start: int | None, stop: int | None, step: int) -> Array:
    return x[along(x, dim, slice(start, stop, step))]


@implements("split_with_sizes")
def _split(x: Array, sizes: Sequence[int], dim: int) -> list[Array]:
    ends = itertools.accumulate(sizes, initial=0)
    return [_slice(x, dim, start, stop, 1) for start, stop in itertools.pairwise(ends)]


@implements("cat")
def _concatenate(arrays: Sequence[Array], dim: int) -> Array:
    parts = [x for x in arrays if x.shape != (0,)]
    if not parts:
        return arrays[0]
    order = order_of(parts[0].shape, parts[0].strides)
    floats = [x.dtype for x in parts if x.dtype.kind not in "biu"]
    dtype = mc.result_type(*floats or parts)
    moved = [converted(x, dtype).transpose(order) for x in parts]
    return restored(mc.concat(moved, order.index(dim % len(order))), order)


def _padded(x: Array, amounts: Sequence[int], mode: str, value: Any = None) -> Array:
    order = order_of(x.shape, x.strides)
    pairs = [*zip(amounts[::2], amounts[1::2], strict=True), *[(0, 0)] * x.ndim][: x.ndim][::-1]
    moved = [amount for axis in reversed(order) for amount in pairs[axis]]
    return restored(nn.pad(x.transpose(order), moved, mode, value), order)


@implements("repeat")
def _repeat(x: Array, repeats: Sequence[int]) -> Array:
    return mc.tile(x, repeats)


@implements("roll")
def _roll(x: Array, shifts: Sequence[int], dims: Sequence[int]) -> Array:
    return mc.roll(x, tuple(shifts), tuple(dims) or None) if x.size else x


@implements("unfold")
def _unfold(x: Array, dim: int, size: int, step: int) -> Array:
    if not x.ndim:
        return x[None][:size]
    shape, strides = list(x.shape), list(x._layout.strides)
    inner = strides[dim]
    shape[dim], strides[dim] = (shape[dim] - size) // step + 1, inner * step
    return x._as(layout_of((*shape, size), (*strides, inner), x._layout.offset))


def as_stored(x: Array, strides: Sequence[int]) -> Array:
    """The vector in which `x` lies at these strides."""
    order = order_of(x.shape, strides)
    spans = (n * stride - stride for n, stride in zip(x.shape, strides, strict=True))
    length = 1 + sum(spans) if x.size else 0
    inside = [math.prod(x.shape[a] for a in order[place + 1 :]) for place in range(x.ndim)]
    if all(x.shape[a] == 1 or strides[a] == n for a, n in zip(order, inside, strict=True)):
        return x.transpose(order).reshape(-1)
    stored = mc.zeros(length, x.dtype, device=x.device)
    once = tuple(slice(None if stride else 1) for stride in strides)
    _as_strided(stored, x[*once, ...].shape, strides, 0)[...] = x[*once, ...]
    return stored


@implements("as_strided", "as_strided_copy")
def _as_strided(stored: Array, shape: Sequence[int], strides: Sequence[int], offset: int) -> Array:
    """It gets the vector that its tensor lies in, and an offset from the start of that."""
    (step,), start = stored._layout.strides, stored._layout.offset
    last = offset + sum(n * stride - stride for n, stride in zip(shape, strides, strict=True))
    if not all(shape):
        return mc.zeros(shape, stored.dtype, device=stored.device)
    if offset < 0 or last >= stored.size:
        raise ValueError(
            f"as_strided: expected elements among the {stored.size} of its tensor, got those from "
            f"{offset} to {last}"
        )
    steps = tuple(stride * step for stride in strides)
    return stored._as(layout_of(tuple(shape), steps, start + offset * step))


@implements("as_strided_scatter")
def _as_strided_scatter(stored: Array, values: Array, *place: Any) -> Array:
    result = stored.copy()
    _as_strided(result, *place)[...] = values
    return result


@implements("slice_scatter")
def _slice_scatter(x: Array, values: Array, *place: Any) -> Array:
    result = x.copy()
    _slice(result, *place)[...] = values
    return result


@implements("select_scatter")
def _select_scatter(x: Array, values: Array, dim: int, index: int) -> Array:
    result = x.copy()
    result[along(x, dim, index)] = values
    return result


@implements("diagonal_scatter")
def _diagonal_scatter(x: Array, values: Array, offset: int, first: int, second: int) -> Array:
    result, steps = x.copy(), mc.arange(values.shape[-1], device=x.device)
    planes = mc.moveaxis(result, (first, second), (-2, -1))
    planes[..., steps + max(-offset, 0), steps + max(offset, 0)] = values
    return result


@implements("resize")
def _resize(x: Array, shape: Sequence[int]) -> Array:
    flat, size = x.reshape(-1), math.prod(shape)
    return nn.pad(flat, (0, size - flat.size)).reshape(shape)


define(
    constant_pad_nd=lambda x, amounts, value: _padded(x, amounts, "constant", value),
    copy=lambda x, source: mc.broadcast_to(source, x.shape),
    diagonal=lambda x, offset, a, b: mc.diagonal(x, offset, a, b),
    flip=lambda x, dims: mc.flip(x, tuple(dims)) if x.ndim else x,
    permute=lambda x, dims: mc.permute_dims(x, dims),
    select=lambda x, dim, index: x[along(x, dim, index)],
    unsqueeze=lambda x, dim: mc.expand_dims(x, dim),
    view_as_complex=lambda x: _bits_as(x, mc.result_type(x, 1j))[..., 0],
    view_as_real=lambda x: mc.stack([x.real, x.imag], -1),
)
for _rank in (1, 2, 3):
    implements(f"reflection_pad{_rank}d")(partial(_padded, mode="reflect"))
    _forward = implements(f"replication_pad{_rank}d")(partial(_padded, mode="replicate"))
    implements(f"replication_pad{_rank}d_backward")(derivative(_forward))
