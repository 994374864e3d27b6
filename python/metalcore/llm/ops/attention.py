"""RoPE, and attention over a KV cache: a pair of float16 [kv_heads, capacity, size] arrays."""

from __future__ import annotations

from typing import Literal

import numpy as np

from metalcore.array.core import Array
from metalcore.array.joining import concat
from metalcore.llm.checks import whole_number
from metalcore.llm.kernels import attention as kernels
from metalcore.llm.kernels.attention import Cache, HeadNorms, Turns
from metalcore.llm.ops.call import Call, copied, memory
from metalcore.llm.rotary import Rotary
from metalcore.runtime import Buffer

Layout = Literal["neox", "interleaved"]

_LAST_POSITION = 2**24
_MOST_SPLITS = 1024


def _position(call: Call, position: int, tokens: int, capacity: int) -> Buffer:
    if whole_number(call.name, "position", position) + tokens > capacity:
        raise ValueError(
            f"{call.name}: expected positions below {capacity}, got {tokens} tokens from {position}"
        )
    return call.device.buffer(np.array([position], np.uint32))


def _turns(
    call: Call, start: Buffer, tokens: int, size: int, base: float | Array, layout: Layout
) -> Turns:
    if layout not in ("neox", "interleaved"):
        raise ValueError(f"{call.name}: expected layout 'neox' or 'interleaved', got {layout!r}")
    if size == 0 or size % 2:
        raise ValueError(f"{call.name}: expected heads of an even size, got {size}")
    if np.ndim(base) == 0 and not 0 < float(base) < np.inf:
        raise ValueError(f"{call.name}: expected a positive base, got {base}")
    frequencies = call.array(
        "base",
        base
        if np.ndim(base)
        else Rotary.of(float(base), size, True).frequencies.astype(np.float32),
        ("pairs",),
    )
    pairs = frequencies.size
    if not 0 < pairs <= size // 2:
        raise ValueError(f"{call.name}: expected 1 to {size // 2} frequencies, got {pairs}")
    table = call.device.empty(8 * pairs * max(tokens, 1))
    turns = Turns(table, pairs, layout == "neox", start)
    kernels.rope_turns(call.target, memory(frequencies), turns, tokens, 1.0)
    return turns


def _changed_cache(call: Call, keys: Array, values: Array, size: int | str) -> Cache:
    buffer = call.changed("keys", keys, ("kv_heads", "capacity", size), np.float16)
    return Cache(buffer, call.changed("values", values, keys.shape, np.float16), *keys.shape)


def rope(
    x: Array, position: int = 0, *, base: float | Array = 10000.0, layout: Layout = "neox"
) -> Array:
    """Rotates x: [tokens, heads, size], whose first token is at `position`.

    `"neox"` pairs element i with i + size / 2, and `"interleaved"` pairs neighbours. `base` may
    instead be the frequency of each pair; with fewer than size / 2, the rest of a head is left.
    """
    call = Call("rope", x, base)
    x = call.array("x", x, ("tokens", "heads", "size"))
    tokens, heads, size = x.shape
    turns = _turns(
        call, _position(call, position, tokens, _LAST_POSITION), tokens, size, base, layout
    )
    out, buffer = copied(x)
    if out.size:
        unused = call.device.empty(4)
        cache = Cache(unused, unused, 0, 0, size)
        kernels.qk_norm_rope(call.target, buffer, cache, turns, None, tokens, heads)
    return out


def qk_norm_rope(
    q: Array,
    k: Array,
    v: Array,
    keys: Array,
    values: Array,
    position: int = 0,
    *,
    q_norm: Array | None = None,
    k_norm: Array | None = None,
    eps: float = 1e-5,
    base: float | Array = 10000.0,
    layout: Layout = "neox",
) -> Array:
    """In one kernel: `rms_norm` on each head of `q` and `k` if given weights, then `rope`.

    q is [tokens, heads, size], and k and v [tokens, kv_heads, size]. It writes k and v into the
    cache from `position` on, and returns the new q.
    """
    call = Call("qk_norm_rope", q, k, v, keys, values, q_norm, k_norm, base)
    q = call.array("q", q, ("tokens", "heads", "size"))
    tokens, heads, size = q.shape
    cache = _changed_cache(call, keys, values, size)
    new = [call.array(name, x, (tokens, cache.heads, size)) for name, x in (("k", k), ("v", v))]
    norms = None
    if q_norm is not None or k_norm is not None:
        query, key = call.read("q_norm", q_norm, (size,)), call.read("k_norm", k_norm, (size,))
        norms = HeadNorms(query, key, eps)
    turns = _turns(
        call, _position(call, position, tokens, cache.capacity), tokens, size, base, layout
    )
    qkv = concat([q, *new], axis=1)
    if qkv.size:
        buffer = call.changed("q", qkv, qkv.shape, np.float32)
        kernels.qk_norm_rope(call.target, buffer, cache, turns, norms, tokens, heads)
    result: Array = qkv[:, :heads]
    return result


def attention(
    q: Array,
    keys: Array,
    values: Array,
    position: int,
    *,
    scale: float | None = None,
    splits: int | None = None,
) -> Array:
    """Causal attention of q: [tokens, heads, size], whose token t sees entries 0 to `position + t`.

    One token takes the flash-decode kernel, split along a long context; more take the prefill
    kernel. `splits` insists on decoding in that many parts. `scale` is 1 / sqrt(size) by default.
    """
    call = Call("attention", q, keys, values)
    q = call.array("q", q, ("tokens", "heads", "size"))
    tokens, heads, size = q.shape
    keys = call.array("keys", keys, ("kv_heads", "capacity", size), np.float16)
    cache = Cache(memory(keys), call.read("values", values, keys.shape, np.float16), *keys.shape)
    if not cache.heads or heads % cache.heads:
        raise ValueError(
            f"attention: expected KV heads that divide {heads} heads, got {cache.heads}"
        )
    if size % 8 or not 0 < size <= kernels.LARGEST_HEAD:
        raise ValueError(
            f"attention: expected a head size of 8 to {kernels.LARGEST_HEAD}, in steps of 8, got {size}"
        )
    if splits is not None and whole_number("attention", "splits", splits, 1) > _MOST_SPLITS:
        raise ValueError(f"attention: expected at most {_MOST_SPLITS} splits, got {splits}")
    start = _position(call, position, tokens, cache.capacity)
    out, buffer = call.result(q.shape)
    if not out.size:
        return out
    if splits is None and tokens == 1:
        splits = kernels.splits_for(call.target, cache, heads, 1, position + 1)
    kernels.attend(
        *(call.target, memory(q), cache, start, buffer),
        tokens=tokens,
        heads=heads,
        stride=heads * size,
        scale=size**-0.5 if scale is None else scale,
        splits=splits,
    )
    return out


def kv_shift(
    keys: Array,
    values: Array,
    length: int,
    drop: int,
    *,
    keep: int = 0,
    base: float | Array = 10000.0,
    layout: Layout = "neox",
) -> int:
    """Of a cache's first `length` entries, drops `drop` after the first `keep`, in place.

    Later entries move down, and their keys are rotated to their new positions. Returns the new
    length.
    """
    call = Call("kv_shift", keys, values, base)
    cache = _changed_cache(call, keys, values, "size")
    for name, value in (("length", length), ("drop", drop), ("keep", keep)):
        whole_number("kv_shift", name, value)
    if not keep + drop <= length <= cache.capacity:
        raise ValueError(
            f"kv_shift: expected keep + drop <= length <= {cache.capacity}, the capacity, got "
            f"keep={keep}, drop={drop} and length={length}"
        )
    turns = _turns(call, _position(call, drop, 0, cache.capacity), 1, cache.size, base, layout)
    kernels.kv_shift(call.target, cache, turns, length, keep, drop)
    return length - drop
