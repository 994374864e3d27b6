"""RoPE, the KV cache, and attention over it: see shaders/llm/rope.metal and attention.h."""

from __future__ import annotations

from typing import NamedTuple

from metalcore.llm.kernels.target import Target
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up

LARGEST_HEAD = 256
UNSPLIT = 512
"""Decoding reads up to this many entries in one pass."""

_SPLIT, _NORM = 1, 2


class Cache(NamedTuple):
    """Keys and values, each float16 [heads, capacity, size]."""

    keys: Buffer
    values: Buffer
    heads: int
    capacity: int
    size: int


class Turns(NamedTuple):
    """The rotations of some tokens, from `rope_turns`."""

    table: Buffer
    pairs: int
    split: bool
    """Whether element i pairs with i + pairs (NeoX), or with its neighbour."""
    position: Buffer
    """Of the first token."""


class HeadNorms(NamedTuple):
    query: Buffer
    key: Buffer
    eps: float


def rope_turns(
    target: Target, frequencies: Buffer, turns: Turns, tokens: int, magnitude: float
) -> None:
    kernel = target.kernel("rope", "rope_turns")
    kernel(frequencies, turns.position, turns.table, magnitude, grid=(turns.pairs, tokens))


def qk_norm_rope(
    target: Target,
    qkv: Buffer,
    cache: Cache,
    turns: Turns,
    norms: HeadNorms | None,
    tokens: int,
    heads: int,
) -> None:
    """Turns the queries in place, and puts the keys and values into the cache."""
    query, key, eps = norms or (turns.table, turns.table, 0.0)
    steps = _SPLIT * turns.split | _NORM * (norms is not None)
    target.kernel("rope", "qk_norm_rope", SERIAL=int(not target.cooperative))(
        *(qkv, query, key, turns.table, turns.position, cache.keys, cache.values),
        *((heads, cache.heads), cache.size, turns.pairs, cache.capacity, steps, eps),
        grid=(32 if target.cooperative else 1, heads + 2 * cache.heads, tokens),
        threadgroup=(32, 4) if target.cooperative else None,
    )


def kv_shift(target: Target, cache: Cache, turns: Turns, length: int, keep: int, drop: int) -> None:
    """`turns` is for position `drop`."""
    target.kernel("rope", "kv_shift")(
        *(cache.keys, cache.values, turns.table, turns.pairs, cache.capacity),
        *(length, keep, _SPLIT * turns.split),
        grid=(cache.size // 2, drop, cache.heads),
    )


def _sharing(cache: Cache, heads: int, splits: int) -> int:
    """How many query heads one threadgroup serves. Unsplit, there is too little work to share."""
    most = 1 if splits == 1 else 4 if cache.size <= 128 else 2
    return max(n for n in range(1, most + 1) if heads // cache.heads % n == 0)


def splits_for(target: Target, cache: Cache, heads: int, tokens: int, longest: int) -> int:
    """Enough to occupy the device, for queries that see at most `longest` entries."""
    if longest <= UNSPLIT:
        return 1
    groups = tokens * heads // (_sharing(cache, heads, 2) if target.cooperative else 1)
    return max(min(2 * target.units // groups, longest // 256), 1)


def partials_for(target: Target, cache: Cache, queries: int, splits: int) -> Buffer:
    return target.scratch("partials", 4 * queries * splits * (cache.size + 2))


def attend(
    target: Target,
    queries: Buffer,
    cache: Cache,
    position: Buffer,
    out: Buffer,
    *,
    tokens: int,
    heads: int,
    stride: int,
    scale: float,
    splits: int | None,
) -> None:
    """Causal attention: by the decode kernel in `splits`, or for `None` by the prefill kernel."""
    result = partials_for(target, cache, tokens * heads, splits) if splits and splits > 1 else out
    arguments = (
        *(queries, cache.keys, cache.values, position, result),
        *((heads, cache.heads), cache.capacity, tokens, stride, scale),
    )
    if not target.cooperative:
        name = "serial_attention_decode" if splits else "serial_attention_prefill"
        grid = (heads, splits, tokens) if splits else (divide_up(tokens, 16), heads)
        target.kernel("attention_serial", name, HEAD=cache.size)(*arguments, grid=grid)
    elif splits:
        share = _sharing(cache, heads, splits)
        threads = 512 if splits == 1 else 256
        target.kernel(
            "attention_decode", "attention_decode", HEAD=cache.size, SHARE=share, THREADS=threads
        )(*arguments, groups=(heads // share, splits, tokens), threadgroup=threads)
    else:
        kernel = target.kernel("attention_prefill", "attention_prefill", HEAD=cache.size)
        kernel(*arguments, groups=(divide_up(tokens, 64), heads), threadgroup=128)
    if result is not out:
        merge = target.kernel("attention_merge", "merge_splits")
        merge(result, out, splits, grid=(cache.size, tokens * heads))
