"""RoPE, and attention over a KV cache: a pair of float16 [kv_heads, capacity, size] arrays."""

from __future__ import annotations

from typing import Literal

import numpy as np

from metalcore import nn
from metalcore.array.core import Array
from metalcore.array.creation import asarray, empty
from metalcore.graph import dtypes
from metalcore.llm.checks import whole_number
from metalcore.llm.ops.call import OpArguments
from metalcore.llm.rotary import Rotary, rotated, turns_of

Layout = Literal["neox", "interleaved"]

_LAST_POSITION = 2**24
_LARGEST_HEAD = 256


def _positions(call: OpArguments, position: int, tokens: int, capacity: int) -> Array:
    if whole_number(call.name, "position", position) + tokens > capacity:
        raise ValueError(
            f"{call.name}: expected positions below {capacity}, got {tokens} tokens from {position}"
        )
    return asarray(np.arange(position, position + tokens, dtype=np.int32), device=call.device)


def _turns(
    call: OpArguments, positions: Array, size: int, base: float | Array, layout: Layout
) -> Array:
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
    return turns_of(positions, frequencies)


def _changed_cache(
    call: OpArguments, keys: Array, values: Array, size: int | str
) -> tuple[int, ...]:
    call.changed("keys", keys, ("kv_heads", "capacity", size), np.float16)
    return call.changed("values", values, keys.shape, np.float16).shape


def rope(
    x: Array, position: int = 0, *, base: float | Array = 10000.0, layout: Layout = "neox"
) -> Array:
    """Rotates x: [tokens, heads, size], whose first token is at `position`.

    `"neox"` pairs element i with i + size / 2, and `"interleaved"` pairs neighbours. `base` may
    instead be the frequency of each pair; with fewer than size / 2, the rest of a head is left.
    """
    call = OpArguments("rope", x, base)
    x = call.array("x", x, ("tokens", "heads", "size"))
    positions = _positions(call, position, len(x), _LAST_POSITION)
    return rotated(x, _turns(call, positions, x.shape[2], base, layout), layout == "neox")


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
    """`rms_norm` on each head of `q` and `k` if given weights, then `rope`.

    q is [tokens, heads, size], and k and v [tokens, kv_heads, size]. It writes k and v into the
    cache from `position` on, and returns the new q.
    """
    call = OpArguments("qk_norm_rope", q, k, v, keys, values, q_norm, k_norm, base)
    q = call.array("q", q, ("tokens", "heads", "size"))
    tokens, _, size = q.shape
    kv_heads, capacity, _ = _changed_cache(call, keys, values, size)
    k, v = (call.array(name, x, (tokens, kv_heads, size)) for name, x in (("k", k), ("v", v)))
    if q_norm is not None or k_norm is not None:
        q = nn.rms_norm(q, size, call.array("q_norm", q_norm, (size,)), eps)
        k = nn.rms_norm(k, size, call.array("k_norm", k_norm, (size,)), eps)
    turns = _turns(call, _positions(call, position, tokens, capacity), size, base, layout)
    keys[:, position : position + tokens] = rotated(k, turns, layout == "neox").swapaxes(0, 1)
    values[:, position : position + tokens] = v.swapaxes(0, 1)
    return rotated(q, turns, layout == "neox")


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

    `scale` is 1 / sqrt(size) by default. `splits` is only a hint, since the kernel is chosen by the
    shapes. This copies the cache into a page for `nn.paged_attention`: to avoid that, keep it in one.
    """
    call = OpArguments("attention", q, keys, values)
    q = call.array("q", q, ("tokens", "heads", "size"))
    tokens, heads, size = q.shape
    keys = call.array("keys", keys, ("kv_heads", "capacity", size), np.float16)
    values = call.array("values", values, keys.shape, np.float16)
    kv_heads, capacity, _ = keys.shape
    if not kv_heads or heads % kv_heads:
        raise ValueError(f"attention: expected KV heads that divide {heads} heads, got {kv_heads}")
    if size % 8 or not 0 < size <= _LARGEST_HEAD:
        raise ValueError(
            f"attention: expected a head size of 8 to {_LARGEST_HEAD}, in steps of 8, got {size}"
        )
    if splits is not None:
        whole_number("attention", "splits", splits, 1)
    positions = _positions(call, position, tokens, capacity)
    length = 1 << (position + tokens).bit_length()
    page = empty((1, 2, kv_heads, length, size), dtype=dtypes.float16, device=call.device)
    page[0, 0, :, :capacity], page[0, 1, :, :capacity] = keys[:, :length], values[:, :length]
    table, starts = (
        asarray(np.array(x, np.int32), device=call.device) for x in ([[0]], [0, tokens])
    )
    return nn.paged_attention(q, nn.Pages(page), nn.Batch(table, starts, positions), scale)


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
    call = OpArguments("kv_shift", keys, values, base)
    _, capacity, size = _changed_cache(call, keys, values, "size")
    for name, value in (("length", length), ("drop", drop), ("keep", keep)):
        whole_number("kv_shift", name, value)
    if not keep + drop <= length <= capacity:
        raise ValueError(
            f"kv_shift: expected keep + drop <= length <= {capacity}, the capacity, got "
            f"keep={keep}, drop={drop} and length={length}"
        )
    turns = _turns(
        call, asarray(np.array([-drop], np.int32), device=call.device), size, base, layout
    )
    kept, end = slice(keep + drop, length), length - drop
    keys[:, keep:end] = rotated(keys[:, kept], turns, layout == "neox")
    values[:, keep:end] = values[:, kept]
    return end
