"""A cache of keys and values in pages, which several sequences share through a table."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from metalcore.array import nodes
from metalcore.array.core import Array
from metalcore.array.creation import arange, zeros
from metalcore.array.elementwise import clip, where
from metalcore.array.joining import stack
from metalcore.array.writes import require_writable
from metalcore.graph import dtypes
from metalcore.graph.layout import layout_of
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Place, Scatter
from metalcore.nn import arguments
from metalcore.nn.attention.engines import LARGEST_HEAD_IN_TILES
from metalcore.runtime import Device

_BLOCK = 32
"""In Q8_0, this many features share a scale."""


class Pages(NamedTuple):
    """The keys and values of one layer."""

    entries: Array
    """(pages, 2, heads, page size, head size), keys and then values: float16, or int8 for Q8_0."""
    scales: Array | None = None
    """For Q8_0, a float16 for each 32 along the last axis of `entries`."""

    @classmethod
    def empty(
        cls,
        count: int,
        heads: int,
        head_size: int,
        page_size: int = 16,
        format: Literal["f16", "q8_0"] = "f16",
        device: Device | None = None,
    ) -> Pages:
        """`page_size` is a power of two. `head_size` is a multiple of 8, or of 32 for Q8_0."""
        name = "Pages.empty"
        if format not in ("f16", "q8_0"):
            raise ValueError(f"{name}: expected 'f16' or 'q8_0' for format, got {format!r}")
        sizes = {"count": count, "heads": heads, "page_size": page_size, "head_size": head_size}
        count, *rest, head_size = (arguments.count(name, *item) for item in sizes.items())
        _require_sizes(name, page_size, head_size, format == "q8_0")
        rows = count, 2, *rest
        if format == "f16":
            return cls(zeros((*rows, head_size), dtypes.float16, device=device))
        scales = zeros((*rows, head_size // _BLOCK), dtypes.float16, device=device)
        return cls(zeros((*rows, head_size), dtypes.int8, device=device), scales)

    def copy_page(self, source: Any, target: Any) -> None:
        """Takes numbers, or arrays of them."""
        for x in self:
            if x is not None:
                x[target] = x[source]


class Batch(NamedTuple):
    """Which sequence each token belongs to, and where. All three are int32 arrays."""

    table: Array
    """(sequences, width): position p of sequence s lies in page `table[s, p // page_size]`."""
    starts: Array
    """(sequences + 1,), rising from 0: sequence s has tokens `starts[s]:starts[s + 1]`. Any after
    the last are padding."""
    positions: Array
    """(tokens,), rising within each sequence."""


def _require_sizes(name: str, page_size: int, head_size: int, quantised: bool) -> None:
    step = _BLOCK if quantised else 8
    if page_size & (page_size - 1) or head_size % step or head_size > LARGEST_HEAD_IN_TILES:
        raise ValueError(
            f"{name}: expected a page size that is a power of two, and a head size that is a "
            f"multiple of {step} up to {LARGEST_HEAD_IN_TILES}, got {page_size} and {head_size}"
        )


def require_cache(name: str, pages: Pages, batch: Batch) -> None:
    entries, scales = pages
    dtype = dtypes.float16 if scales is None else dtypes.int8
    fits = entries.ndim == 5 and entries.shape[1] == 2 and entries.size and entries.dtype is dtype
    if fits and scales is not None:
        shape = (*entries.shape[:4], entries.shape[4] // _BLOCK)
        fits = scales.shape == shape and scales.dtype is dtypes.float16
    if not fits or not all(x._layout.contiguous for x in pages if x is not None):
        got = " and ".join(f"{x.dtype} {x.shape}" for x in pages if x is not None)
        raise ValueError(f"{name}: expected contiguous pages as Pages.empty makes them, got {got}")
    _require_sizes(name, entries.shape[3], entries.shape[4], scales is not None)
    for field, x in zip(Batch._fields, batch, strict=True):
        if x.dtype is not dtypes.int32:
            raise TypeError(f"{name}: expected int32 for the batch's {field}, got {x.dtype}")
    table, starts, positions = (x.shape for x in batch)
    if len(table) != 2 or 0 in table or starts != (table[0] + 1,) or len(positions) != 1:
        raise ValueError(
            f"{name}: expected a table (sequences, width), starts (sequences + 1,) and positions "
            f"(tokens,), got {table}, {starts} and {positions}"
        )


def write_pages(pages: Pages, keys: Any, values: Any, batch: Batch) -> None:
    """Puts `keys` and `values`, each (tokens, heads, head size), in the places of their tokens.

    A position past the table, or a page that does not exist, is not written and raises IndexError.
    """
    _write(keys, values, *pages, *batch)


@memoized
def _write(*given: Any) -> None:
    name = "write_pages"
    keys, values, *rest = arguments.operands(name, *given)
    pages, batch = Pages(*rest[:2]), Batch(*rest[2:])
    require_cache(name, pages, batch)
    _, _, heads, _, size = pages.entries.shape
    for field, x in {"keys": keys, "values": values}.items():
        arguments.floats(name, **{field: x})
        arguments.require_shape(name, field, x, (batch.positions.size, heads, size), "this batch")
    if not keys.size:
        return
    write_at(pages, keys, values, places_of(pages, batch))


def write_at(pages: Pages, keys: Array, values: Array, places: Array) -> None:
    """`write_pages` with no checks, for layers that share one `places_of`."""
    both = stack([keys, values], axis=1)
    if pages.scales is None:
        return _put(pages.entries, places, both)
    blocks = both.astype(dtypes.float32).reshape(*both.shape[:3], -1, _BLOCK)
    scales = (abs(blocks).max(-1, keepdims=True) / 127).astype(dtypes.float16)
    codes = clip((blocks / where(scales == 0, 1, scales)).round(), -127, 127)
    _put(pages.entries, places, codes.reshape(both.shape))
    return _put(pages.scales, places // _BLOCK, scales[..., 0])


def _checked(index: Array, axis: int, extent: int) -> Array:
    """-1 where it is out of range, which the device reports. None counts from the end."""
    index = where(index < 0, index - extent, index)
    return Array._node(index.device, Place(axis, extent, -1), index.shape, dtypes.int64, index)


def places_of(pages: Pages, batch: Batch) -> Array:
    """For each token, where its first head's key lies in the entries; negative if it has none."""
    count, _, heads, page_size, size = pages.entries.shape
    sequences, width = batch.table.shape
    tokens = arange(batch.positions.size, dtype=dtypes.int32, device=batch.table.device)
    owners = (tokens[:, None] >= batch.starts[1:]).sum(1)
    real = owners < sequences
    columns = _checked(where(real, batch.positions >> page_size.bit_length() - 1, 0), 1, width)
    real = real & (columns >= 0)
    found = batch.table[where(real, owners, 0), where(real, columns, 0)]
    page = _checked(where(real, found, 0), 0, count)
    row = page * (2 * heads * page_size) + (batch.positions & page_size - 1)
    return where(real, row * size, -1)


def _put(target: Array, places: Array, source: Array) -> None:
    require_writable("write_pages", target)
    _, kind, head, _, _ = target._layout.strides
    region = layout_of(source.shape, (0, kind, head, 1), target._layout.offset)
    nodes.write(target, Scatter(region), source, places[:, None, None, None])
