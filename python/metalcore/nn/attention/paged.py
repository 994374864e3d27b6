"""Causal attention of a ragged batch of tokens over a paged cache."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.linalg.schedule import LARGEST_AXIS
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.nn import arguments
from metalcore.nn.attention.engines import Work
from metalcore.nn.attention.launch import dispatches, in_whole_runs
from metalcore.nn.attention.pages import Batch, Pages, require_cache
from metalcore.runtime import Device

_NAME = "paged_attention"


@dataclass(frozen=True, slots=True)
class PagedAttention(LibraryPrimitive):
    """The inputs are the queries, the arrays of `Pages` and of `Batch`, and the sinks.

    The entries stand in for scales that there are not, and the positions for sinks. The last axis
    of each is contiguous.
    """

    dtype: DType
    quantised: bool
    scale: float
    window: int | None
    soft_cap: float | None
    sinks: bool
    name: ClassVar[str] = "paged_attention"
    strided: ClassVar[bool] = True

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        q, entries, scales, table, starts, positions, sinks = inputs
        tokens, heads, size = q.shape
        pages, _, key_heads, page_size, _ = entries.shape
        sequences, width = table.shape
        capacity, group = min(width * page_size, LARGEST_AXIS), heads // key_heads
        window = min(self.window or capacity, capacity)
        head = page_size * size
        launch = dispatches(
            device,
            Work(tokens, sequences, group, key_heads, window, size, size, 2, False),
            self.dtype,
            self.quantised,
            q=(q.offset, 0, 0, q.strides[1], q.strides[0]),
            k=(entries.offset, 0, 0, head, size),
            v=(entries.offset + key_heads * head, 0, 0, head, size),
            out=(0, 0, 0, size, heads * size),
            paging=(
                *(table.offset, table.strides[0], starts.offset, positions.offset, scales.offset),
                *(sequences, pages, page_size.bit_length() - 1, key_heads),
            ),
            sinks=sinks.offset if self.sinks else -1,
            heads=heads,
            keys=capacity,
            key_group=group,
            value_group=group,
            window=window,
            factor=self.scale / (self.soft_cap or math.log(2)),
            cap=(self.soft_cap or 0) / math.log(2),
        )
        return lambda buffers, _: launch(buffers[:-1], buffers[-1])


def paged_attention(
    query: Any,
    pages: Pages,
    batch: Batch,
    scale: float | None = None,
    window: int | None = None,
    soft_cap: float | None = None,
    sinks: Any = None,
) -> Array:
    """Attention of `query`, (tokens, heads, head size), over what `write_pages` has written.

    A token sees its sequence up to its own position, or the last `window` of those; no other entry
    is read. `soft_cap` turns a score s into `soft_cap * tanh(s / soft_cap)`. `sinks`, one for each
    head, are scores that take part in the softmax and have no value. Padding gives zeros.
    """
    return _attend(scale, window, soft_cap, query, sinks, *pages, *batch)


def _dense_rows(x: Array) -> Array:
    return x if x._layout.strides[-1] == 1 or x.shape[-1] == 1 else x.copy()


@memoized
def _attend(scale: float | None, window: int | None, soft_cap: float | None, *given: Any) -> Array:
    query, sinks, *rest = arguments.operands(_NAME, *given)
    (q,) = arguments.floats(_NAME, query=query)
    pages, batch = Pages(*rest[:2]), Batch(*rest[2:])
    require_cache(_NAME, pages, batch)
    _, _, key_heads, _, size = pages.entries.shape
    tokens = batch.positions.size
    if q.ndim != 3 or q.shape[::2] != (tokens, size) or q.shape[1] % key_heads:
        raise ValueError(
            f"{_NAME}: expected a query of shape ({tokens}, a multiple of {key_heads}, {size}) "
            f"for this batch and these pages, got {q.shape}"
        )
    arguments.require_shape(_NAME, "sinks", sinks, q.shape[1:2], "this query")
    if window is not None:
        window = arguments.count(_NAME, "window", window)
    if soft_cap is not None and not 0 < soft_cap < math.inf:
        raise ValueError(f"{_NAME}: expected a positive, finite soft_cap, got {soft_cap}")
    if not q.size:
        return zeros(q.shape, q.dtype, device=q.device)
    scale = 1 / math.sqrt(size) if scale is None else float(scale)
    quantised = pages.scales is not None
    op = PagedAttention(q.dtype, quantised, scale, window, soft_cap, sinks is not None)
    stored = pages.entries, pages.entries if pages.scales is None else pages.scales
    last = batch.positions if sinks is None else sinks.astype(dtypes.float32, copy=False)
    inputs = in_whole_runs(q), *stored, *map(_dense_rows, (*batch, last))
    return Array._node(q.device, op, q.shape, q.dtype, *inputs)
