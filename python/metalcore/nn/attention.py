"""Scaled dot-product attention in one kernel, which stores no matrix of scores."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from metalcore.array import kernels, random
from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.joining import concat
from metalcore.array.linalg.schedule import LARGEST_AXIS, is_aligned
from metalcore.array.manipulation import broadcast_to, moveaxis, reshape
from metalcore.graph import dtypes, layout
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, layout_of
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Launcher, Library
from metalcore.nn.arguments import floats, operands, probability
from metalcore.runtime import Device, Kernel
from metalcore.runtime.grids import divide_up, round_up
from metalcore.runtime.structs import ShaderStruct

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"
_ATTENTION = ShaderStruct("nn/attention.h", "Attention")
_LARGEST_HEAD_IN_TILES, _LARGEST_HEAD_IN_PANELS = 256, 4096


class _Block(NamedTuple):
    """The macros of shaders/nn/attention_tiles.metal."""

    KEYS: int
    SIMDGROUPS: int
    PARTS: int

    @property
    def queries(self) -> int:
        return 16 * self.SIMDGROUPS * self.PARTS

    def memory(self, row_bytes: int) -> int:
        return (2 * self.KEYS + (self.queries if self.PARTS > 1 else 0)) * (row_bytes + 16)


_BLOCKS = _Block(32, 4, 2), _Block(64, 4, 1), _Block(32, 4, 1), _Block(16, 4, 1)
"""In order of preference."""


def _blocks(device: Device, dtype: DType, head: int, extras: bool) -> tuple[_Block, ...]:
    """Those whose tiles fit in registers."""
    if dtype.itemsize == 4:
        return _BLOCKS[3:]
    if "tensor_cores" not in device.features or head > 128:
        return _BLOCKS[2:]
    return _BLOCKS[1:] if extras else _BLOCKS


class _Engine(NamedTuple):
    kernel: Kernel
    queries: int
    """In one block."""
    threads: int
    features: int
    """Of the result, in one block."""


@lru_cache(maxsize=256)
def _engine(device: Device, dtype: DType, depth: int, extras: bool) -> _Engine:
    head = max(1 << (depth - 1).bit_length(), 32)
    defines = {"ELEMENT": dtypes.MSL_TYPES[dtype], "EXTRAS": extras}
    if "gpu" not in device.features and head <= _LARGEST_HEAD_IN_PANELS:
        head = max(head, 128)
        kernel = device.builtin("nn/attention_panels.metal", "attention", HEAD=head, **defines)
        return _Engine(kernel, 32, 1, head)
    if "simdgroup_matrix" in device.features and head <= _LARGEST_HEAD_IN_TILES:
        for block in _blocks(device, dtype, head, extras):
            if block.memory(head * dtype.itemsize) <= device.limits.max_threadgroup_memory:
                sizes = {"HEAD": head, **block._asdict()}
                kernel = device.builtin("nn/attention_tiles.metal", "attention", **sizes, **defines)
                return _Engine(kernel, block.queries, 32 * block.SIMDGROUPS, head)
    return _Engine(device.builtin("nn/attention_rows.metal", "attention", **defines), 1, 1, 32)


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


def _in_whole_runs(x: Array) -> Array:
    """`x`, or a copy whose rows are contiguous and aligned, and padded with zeros to 16 bytes."""
    offset, strides = x._layout.offset, x._layout.strides
    width, length = 16 // x.dtype.itemsize, x.shape[-1]
    moving = [stride for size, stride in zip(x.shape[:-1], strides, strict=False) if size > 1]
    near = abs(strides[-2]) * x.dtype.itemsize < 2**31
    whole = length and near and strides[-1] == 1 and math.gcd(length, *moving) % width == 0
    if whole and is_aligned(offset, x.dtype):
        return x
    missing = round_up(length or 1, width) - length
    if not missing:
        return x.copy()
    return concat([x, zeros((*x.shape[:-1], missing), dtype=x.dtype, device=x.device)], axis=-1)


def _heads(x: Array, batch: Shape, last: Shape) -> Array:
    """`x` as (*batch, *last), with the batch as two axes."""
    two = math.prod(batch[:-1]), math.prod(batch[-1:])
    return reshape(broadcast_to(x, batch + last), two + last)


@dataclass(frozen=True, slots=True)
class Attention(Library):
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
        how = _ATTENTION(
            **places_of,
            mask_column=mask.strides[4],
            queries=queries,
            keys=keys,
            depth=depth,
            value_depth=wide,
            inner_batches=inner,
            key_group=heads // k.shape[2],
            value_group=heads // v.shape[2],
            causal=self.causal,
            mask_kind=0 if self.mask is None else 1 + _masks(self.dtype).index(self.mask),
            dropped_below=int(self.dropout * 2**32),
            scale=self.scale,
            kept_scale=1 / (1 - self.dropout),
        )
        kernel, block, threads, piece = _engine(
            device, self.dtype, max(depth, wide), masked or bool(self.dropout)
        )
        grid = divide_up(queries, block) * divide_up(wide, piece) * threads, heads, outer * inner
        group = threads if threads > 1 else None
        # The query stands in for what the kernel does not read.
        pick = operator.itemgetter(0, 1, 2, 3 if masked else 0, -2 if self.dropout else 0, -1)
        return lambda buffers, _: kernel(*pick(buffers), how, grid=grid, threadgroup=group)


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
    q, k, v = map(_in_whole_runs, (q, k, v))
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
    op = Attention(dtype, scale, is_causal, kind, dropped, interleaved)
    middle = (queries, heads) if interleaved else (heads, queries)
    result = Array._node(device, op, (*inputs[0].shape[:2], *middle, wide), dtype, *inputs)
    result = reshape(moveaxis(result, -2, -3) if interleaved else result, (*leading, queries, wide))
    return result if wide == features else result[..., :features].copy()
