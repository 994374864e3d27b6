"""Attention's derivative. No scores are saved: a kernel makes them again.

Where that does not serve, as for a second derivative, products do, a block of queries at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from metalcore import _core
from metalcore.array.core import Array
from metalcore.array.creation import arange
from metalcore.array.elementwise import exp, where
from metalcore.array.joining import concat
from metalcore.array.linalg.products import multiply
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout, Shape
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.nn.attention import DenseAttention, PagedAttention
from metalcore.nn.rules.attention_kernel import AttentionBackward, serves
from metalcore.runtime import Device
from metalcore.runtime.structs import ShaderStruct
from metalcore.transforms.derivatives import stop_gradient
from metalcore.transforms.rules.table import (
    RESULT,
    Cotangents,
    MappedInputs,
    Rules,
    TapedNode,
    define,
)
from metalcore.transforms.tape import active
from metalcore.transforms.values import covers_its_cell, filled, made, shaped, viewed

MOST_SCORES = 1 << 25
"""In a block, unless one query has more."""
_BLOCK = ShaderStruct("nn/attention_kept.metal", "Block")


@dataclass(frozen=True, slots=True)
class Kept(LibraryPrimitive):
    """From the `Draw` of a `DenseAttention`, the weights that its dropout keeps in a block."""

    shape: Shape
    first: int
    dropout: float
    name: ClassVar[str] = "attention_kept"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        outer, inner, heads, rows, keys = self.shape
        kernel = device.builtin("nn/attention_kept.metal", "attention_kept")
        block = _BLOCK.pack(self.first, rows, keys, heads, int(self.dropout * 2**32))
        return lambda buffers, _: kernel(*buffers, block, grid=(rows * keys, heads, outer * inner))


def _shared(x: Array, heads: int) -> Array:
    return x if x.shape[2] == heads else x.repeat(heads // x.shape[2], 2)


def _weights(step: TapedNode, q: Array, k: Array, rows: slice) -> Array:
    scores = multiply(q, k.mT, unrounded=True) * step.op.scale
    if step.op.mask is not None:
        mask = step.array(3)[..., rows, : k.shape[3]]
        scores = where(mask, scores, -math.inf) if mask.dtype is dtypes.bool else scores + mask
    if step.op.causal:
        queries, keys = (arange(n, device=q.device) for n in scores.shape[3:])
        scores = where(keys <= queries[:, None] + rows.start, scores, -math.inf)
    largest = stop_gradient(scores).max(-1, keepdims=True)
    weights = exp(scores - where(largest == -math.inf, 0, largest))
    total = weights.sum(-1, keepdims=True)
    return weights / where(total == 0, 1, total)


def _by_products(step: TapedNode, g: Array) -> list[Array | None]:
    op, device, queries = step.op, step.device, step.array(0)
    heads, length = queries.shape[2:4]
    keys, values = _shared(step.array(1), heads), _shared(step.array(2), heads)
    g = g.swapaxes(2, 3) if op.interleaved else g
    whole = (*queries.shape[:4], keys.shape[3])
    of_keys, of_values = (filled(device, x.shape, dtypes.float32) for x in (keys, values))
    biased = op.mask is not None and step.inputs[3].followed
    of_mask = filled(device, whole, dtypes.float32) if biased else None
    of_queries = []
    block = max(MOST_SCORES * length // math.prod(whole), 1)
    for first in range(0, length, block):
        rows = slice(first, min(first + block, length))
        seen = slice(rows.stop if op.causal else None)
        q, given = queries[..., rows, :], g[..., rows, :]
        k, v = keys[..., seen, :], values[..., seen, :]
        used = weights = _weights(step, q, k, rows)
        of_weights = multiply(given, v.mT, unrounded=True)
        if op.dropout:
            kept = Kept(weights.shape, first, op.dropout)
            mask = made(device, kept, weights.shape, dtypes.bool, step.array(-1))
            used, of_weights = (where(mask, x / (1 - op.dropout), 0) for x in (used, of_weights))
        of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True))
        if of_mask is not None:
            of_mask[..., rows, seen] = of_scores
        scaled = (of_scores * op.scale).astype(op.dtype, copy=False)
        of_queries.append(multiply(scaled, k))
        of_keys[..., seen, :] += multiply(scaled.mT, q, unrounded=True)
        of_values[..., seen, :] += multiply(used.astype(op.dtype, copy=False).mT, given, True)
    return [concat(of_queries, 3), of_keys, of_values, of_mask]


def _by_kernel(step: TapedNode, g: Array) -> list[Array | None]:
    op, inputs = AttentionBackward(step.op), list(map(step.array, range(len(step.inputs))))
    results = [x if covers_its_cell(x) else x.copy() for x in (step.result(), g)]
    inputs[3:3] = (x.swapaxes(2, 3) if step.op.interleaved else x for x in results)
    places = op.places([x.shape for x in inputs[:3]])
    found = made(step.device, op, (sum(each.size for each in places),), step.dtype, *inputs)
    return [viewed(found, each) for each in places]


def _vjp(step: TapedNode, g: Array) -> Cotangents:
    _core.sees_tapes()
    depth = max(x.shape[4] for x in step.inputs[:3])
    transformed = active.tapes or any(x.followed for x in step.inputs[3:])
    plain = not transformed and serves(step.device, step.dtype, depth)
    found = (_by_kernel if plain else _by_products)(step, g)
    for number in (1, 2):
        x, own = found[number], step.inputs[number].shape
        if x is not None and x.shape != own:
            found[number] = shaped(x, (*own[:3], -1, *own[3:])).sum(3)
    return found


def _batch(step: TapedNode, batch: MappedInputs) -> Array:
    if step.op.dropout:  # It depends on the place in the batch.
        return batch.one_by_one(step)
    inputs = [batch.spread(number).copy() for number in range(len(batch.inputs))]
    inputs = [shaped(x, (-1, *x.shape[2:])) for x in inputs]
    result = made(step.device, step.op, (len(inputs[0]), *step.shape[1:]), step.dtype, *inputs)
    return shaped(result, (batch.size, *step.shape))


define(DenseAttention, Rules(_vjp, batch=_batch), reads=(0b1111 | RESULT,) * 4)
define(AttentionBackward, Rules("it is made only outside of every transform"))
define(Kept, Rules("its result is booleans"))
define(PagedAttention, Rules("it serves inference; train with scaled_dot_product_attention"))
