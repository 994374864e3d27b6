"""Scaled dot-product attention in one kernel, which stores no matrix of scores."""

from __future__ import annotations

import math
import struct
from functools import lru_cache
from typing import Any, NamedTuple

from metalcore.array import kernels, random
from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.kernels import raw
from metalcore.array.linalg.schedule import LARGEST_AXIS, is_aligned
from metalcore.array.manipulation import broadcast_to, moveaxis, reshape
from metalcore.graph import dtypes, layout
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Shape
from metalcore.nn.arguments import floats, operands, probability
from metalcore.runtime import Buffer, Device, Kernel
from metalcore.runtime.grids import divide_up, round_up

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"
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


@lru_cache(maxsize=1024)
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


def _mask_kind(mask: Array | None, dtype: DType, scores: Shape) -> int:
    if mask is None:
        return 0
    kinds = dtypes.bool, dtype, dtypes.float32
    if mask.dtype not in kinds:
        raise TypeError(
            f"{_NAME}: expected bool, float32 or {dtype} for attn_mask, got {mask.dtype}"
        )
    pairs = zip(reversed(mask.shape), reversed(scores), strict=False)
    if mask.ndim > len(scores) or any(have not in (1, want) for have, want in pairs):
        raise ValueError(
            f"{_NAME}: expected attn_mask that broadcasts to {scores}, got {mask.shape}"
        )
    return 1 + kinds.index(mask.dtype)


def _in_whole_runs(x: Array) -> Array:
    """`x`, or a copy whose rows are contiguous and aligned, and padded with zeros to 16 bytes."""
    _, offset, strides = kernels.strided(x)
    width, length = 16 // x.dtype.itemsize, x.shape[-1]
    moving = [stride for size, stride in zip(x.shape[:-1], strides, strict=False) if size > 1]
    near = abs(strides[-2]) * x.dtype.itemsize < 2**31
    whole = length and near and strides[-1] == 1 and math.gcd(length, *moving) % width == 0
    if whole and is_aligned(offset, x.dtype):
        return x
    padded = zeros((*x.shape[:-1], round_up(length or 1, width)), dtype=x.dtype, device=x.device)
    padded[..., :length] = x
    return padded


def _heads(x: Array, batch: Shape, last: Shape) -> tuple[Buffer, bytes, int]:
    """The memory, an `nn::Heads` and the last stride of `x` as (*batch, *last)."""
    if x.shape != batch + last:
        x = broadcast_to(x, batch + last)
    if len(batch) > 2:
        x = reshape(x, (math.prod(batch[:-1]), batch[-1], *last))
    buffer, offset, strides = kernels.strided(x)
    outer, inner, head, row, column = (0, 0, *strides)[-5:]
    return buffer, struct.pack("5q", offset, inner, outer, head, row), column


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
    *arrays, mask = operands(_NAME, query, key, value, attn_mask)
    q, k, v = floats(_NAME, query=arrays[0], key=arrays[1], value=arrays[2])
    if k is None or v is None:
        raise TypeError(f"{_NAME}: expected arrays for key and value, got None")
    dropped = probability(_NAME, "dropout_p", dropout_p)
    leading = _batch(q.shape, k.shape, v.shape, bool(enable_gqa))
    device, dtype = q.device, q.dtype
    queries, keys, features = q.shape[-2], k.shape[-2], v.shape[-1]
    mask_kind = _mask_kind(mask, dtype, (*leading, queries, keys))
    shape = (*leading, queries, features)
    if not math.prod(shape) or not keys or dropped == 1:
        return zeros(shape, dtype=dtype, device=device)
    scale = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else float(scale)

    batch, heads = leading[:-1], math.prod(leading[-1:])
    key_heads, value_heads = (x.shape[-3] if enable_gqa else heads for x in (k, v))
    q, k, v = map(_in_whole_runs, (q, k, v))
    depth, wide = q.shape[-1], v.shape[-1]
    q_data, q_heads, _ = _heads(q, batch, (heads, queries, depth))
    k_data, k_heads, _ = _heads(k, batch, (key_heads, keys, depth))
    v_data, v_heads, _ = _heads(v, batch, (value_heads, keys, wide))
    mask_data, mask_heads, mask_column = (
        (q_data, q_heads, 0) if mask is None else _heads(mask, batch, (heads, queries, keys))
    )
    draw = random.claim(device) if dropped else q_data

    # Where the query's heads were split from its last axis, the result's can be joined for free.
    interleaved = q.ndim > 2 and q.shape[-3] > 1 and q.strides[-3] == depth * dtype.itemsize
    inner, whole = math.prod(batch[-1:]), heads * queries * wide
    places = (wide, heads * wide) if interleaved else (queries * wide, wide)
    how = b"".join(
        (q_heads, k_heads, v_heads, struct.pack("5q", 0, whole, inner * whole, *places), mask_heads)
    )
    how += struct.pack("q5I", mask_column, queries, keys, depth, wide, inner)
    how += struct.pack("3I", heads // key_heads, heads // value_heads, bool(is_causal))
    how += struct.pack("2I2f", mask_kind, int(dropped * 2**32), scale, 1 / (1 - dropped))

    kernel, block, threads, piece = _engine(
        device, dtype, max(depth, wide), bool(mask_kind or dropped)
    )
    out = raw(device, math.prod(batch) * whole * dtype.itemsize)
    grid = divide_up(queries, block) * divide_up(wide, piece) * threads, heads, math.prod(batch)
    group = threads if threads > 1 else None
    kernel(q_data, k_data, v_data, mask_data, draw, out, how, grid=grid, threadgroup=group)
    if interleaved:
        result = moveaxis(kernels.adopt(out, dtype, (*batch, queries, heads, wide)), -2, -3)
    else:
        result = kernels.adopt(out, dtype, (*leading, queries, wide))
    return result if wide == features else result[..., :features].copy()
