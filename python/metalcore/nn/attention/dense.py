"""Scaled dot-product attention over arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from metalcore.array import kernels, random
from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.linalg.schedule import LARGEST_AXIS
from metalcore.array.manipulation import broadcast_to, moveaxis, reshape
from metalcore.graph import dtypes, layout
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, layout_of
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.nn.arguments import floats, operands, probability
from metalcore.nn.attention.engines import Work
from metalcore.nn.attention.launch import dispatches, in_whole_runs
from metalcore.runtime import Device

_NAME = "scaled_dot_product_attention"


def _batch(q: Shape, k: Shape, v: Shape, grouped: bool) -> Shape:
    """The result's leading axes, the heads included."""
    got = f"got query {q}, key {k} and value {v}"
    if min(len(q), len(k), len(v)) < 2 + grouped or q[-1] != k[-1] or k[-2] != v[-2]:
        heads = "heads, " if grouped else ""
        raise ValueError(
            f"{_NAME}: expected (..., {heads}L, E), (..., {heads}S, E) and (..., {heads}S, V), {got}"
        )
    if max(q[-2], k[-2], 4 * q[-1], 4 * v[-1]) > LARGEST_AXIS:
        raise ValueError(f"{_NAME}: expected lengths under 2**31 and heads under 2**29, {got}")
    if grouped and any(not x[-3] or q[-3] % x[-3] for x in (k, v)):
        raise ValueError(f"{_NAME}: expected heads of key and value that divide the query's, {got}")
    try:
        others = [(*x[:-3], 1) if grouped else x[:-2] for x in (k, v)]
        return layout.common_shape(_NAME, q[:-2], *others)
    except ValueError:
        hint = "" if grouped else ". For fewer heads of key and value, pass enable_gqa=True"
        raise ValueError(f"{_NAME}: expected leading axes that broadcast, {got}{hint}") from None


def _masks(dtype: DType) -> tuple[DType, ...]:
    """In the order in which the shader numbers them."""
    return dtypes.bool, dtype, dtypes.float32


def _require_mask(mask: Array, dtype: DType, scores: Shape) -> None:
    if mask.dtype not in _masks(dtype):
        raise TypeError(
            f"{_NAME}: expected bool, float32 or {dtype} for attn_mask, got {mask.dtype}"
        )
    pairs = zip(reversed(mask.shape), reversed(scores), strict=False)
    if mask.ndim > len(scores) or any(have not in (1, want) for have, want in pairs):
        raise ValueError(
            f"{_NAME}: expected attn_mask that broadcasts to {scores}, got {mask.shape}"
        )


def _heads(x: Array, batch: Shape, last: Shape) -> Array:
    """`x` as (*batch, *last), with the batch as two axes."""
    two = math.prod(batch[:-1]), math.prod(batch[-1:])
    return reshape(broadcast_to(x, batch + last), two + last)


@dataclass(frozen=True, slots=True)
class DenseAttention(LibraryPrimitive):
    """softmax(q @ k.mT * scale + mask) @ v.

    The inputs are q, k, v, the mask if there is one, and with `dropout` a random `Draw`. All but
    the last are (batch, batch, heads, length, features), and so is the result, with its heads after
    its length if `interleaved`. Neighbouring heads of q share one of k, or of v, if that has fewer.
    Rows of q, k and v are contiguous, aligned runs of 16 bytes.
    """

    dtype: DType
    scale: float
    causal: bool
    mask: DType | None
    """A boolean mask is true where a key takes part."""
    dropout: float
    interleaved: bool
    log_sums: bool = False
    """Whether the result is flat, and followed by the bytes of what `with_log_sums` gives."""
    name: ClassVar[str] = "attention"
    strided: ClassVar[bool] = True

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        q, k, v = inputs[:3]
        masked = self.mask is not None
        mask = inputs[3] if masked else q
        outer, inner, heads, queries, depth = q.shape
        keys, wide = v.shape[3:]
        whole = heads * queries * wide
        places = (wide, heads * wide) if self.interleaved else (queries * wide, wide)
        out = layout_of((*q.shape[:4], wide), (inner * whole, whole, *places, 1), 0)
        places_of = {
            name: (x.offset, x.strides[1], x.strides[0], *x.strides[2:4])
            for name, x in {"q": q, "k": k, "v": v, "out": out, "mask": mask}.items()
        }
        kind = 0 if self.mask is None else 1 + _masks(self.dtype).index(self.mask)
        places_of["mask"] += (mask.strides[4], kind, int(self.dropout * 2**32))
        key_group, value_group = heads // k.shape[2], heads // v.shape[2]
        group, extras = math.gcd(key_group, value_group), masked or bool(self.dropout)
        if queries * group > LARGEST_AXIS:
            group = 1
        seen, size = min(keys, queries) if self.causal else keys, self.dtype.itemsize
        groups = outer * inner * heads // group
        launch = dispatches(
            device,
            Work(queries, None, group, groups, seen, depth, wide, size, extras),
            self.dtype,
            False,
            **places_of,
            log_sums=out.size * size // 4 if self.log_sums else 0,
            heads=heads,
            keys=keys,
            inner_batches=inner,
            key_group=key_group,
            value_group=value_group,
            causal=self.causal,
            factor=self.scale if extras else self.scale / math.log(2),
            kept_scale=1 / (1 - self.dropout),
        )
        # The query stands in for what the kernel does not read.
        read = (0, 1, 2, 3 if masked else 0, -2 if self.dropout else 0)[: 5 if extras else 3]
        return lambda buffers, _: launch([buffers[i] for i in read], buffers[-1])


def with_log_sums(op: DenseAttention, inputs: Sequence[Array]) -> tuple[Array, Array]:
    """The value of a node, and from the same dispatch the log-sum-exp of each query's scores.

    That is float32, (batch, batch, heads, queries), and -inf for a query that sees no key.
    """
    *batch, heads, queries, _ = inputs[0].shape
    middle = (queries, heads) if op.interleaved else (heads, queries)
    shape = (*batch, *middle, inputs[2].shape[-1])
    size, tail = math.prod(shape), math.prod(shape[:-1]) * 4 // op.dtype.itemsize
    op = replace(op, log_sums=True)
    both = Array._node(inputs[0].device, op, (size + tail,), op.dtype, *inputs)
    log_sums = both[size:].view(dtypes.float32)
    return reshape(both[:size], shape), reshape(log_sums, (*batch, heads, queries))


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """softmax(query @ key.mT * scale + mask) @ value, for shapes (..., heads, length, features).

    A boolean `attn_mask` is true where a key takes part; any other is added. `is_causal` lets query
    i see keys 0 to i, and combines with a mask. A query that sees no key gives zeros. With
    `enable_gqa`, neighbouring heads of the query share a head of the key and value.
    """
    draw = None
    if probability(_NAME, "dropout_p", dropout_p):
        device = operands(_NAME, query, key, value, attn_mask)[0].device
        draw = kernels.adopt(random.claim(device), dtypes.uint64, (2,))
    how = float(dropout_p), bool(is_causal), scale, bool(enable_gqa)
    return _attend(query, key, value, attn_mask, draw, *how)


@memoized
def _attend(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    draw: Array | None,
    dropped: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Array:
    *arrays, mask = operands(_NAME, query, key, value, attn_mask)
    q, k, v = floats(_NAME, query=arrays[0], key=arrays[1], value=arrays[2])
    if k is None or v is None:
        raise TypeError(f"{_NAME}: expected arrays for key and value, got None")
    leading = _batch(q.shape, k.shape, v.shape, enable_gqa)
    device, dtype = q.device, q.dtype
    queries, keys, features = q.shape[-2], k.shape[-2], v.shape[-1]
    if mask is not None:
        _require_mask(mask, dtype, (*leading, queries, keys))
    shape = (*leading, queries, features)
    if not math.prod(shape) or not keys or dropped == 1:
        return zeros(shape, dtype=dtype, device=device)
    scale = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else float(scale)

    batch, heads = leading[:-1], math.prod(leading[-1:])
    key_heads, value_heads = (x.shape[-3] if enable_gqa else heads for x in (k, v))
    q, k, v = map(in_whole_runs, (q, k, v))
    depth, wide = q.shape[-1], v.shape[-1]
    inputs = [
        _heads(q, batch, (heads, queries, depth)),
        _heads(k, batch, (key_heads, keys, depth)),
        _heads(v, batch, (value_heads, keys, wide)),
        *([] if mask is None else [_heads(mask, batch, (heads, queries, keys))]),
        *([] if draw is None else [draw]),
    ]
    # Where the query's heads were split from its last axis, the result's can be joined for free.
    interleaved = q.ndim > 2 and q.shape[-3] > 1 and q.strides[-3] == depth * dtype.itemsize
    kind = None if mask is None else mask.dtype
    op = DenseAttention(dtype, scale, is_causal, kind, dropped, interleaved)
    middle = (queries, heads) if interleaved else (heads, queries)
    result = Array._node(device, op, (*inputs[0].shape[:2], *middle, wide), dtype, *inputs)
    result = reshape(moveaxis(result, -2, -3) if interleaved else result, (*leading, queries, wide))
    return result if wide == features else result[..., :features].copy()
