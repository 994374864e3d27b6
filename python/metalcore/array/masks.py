"""Indexing by one mask on the device. Its places are in range and distinct, so nothing checks them."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from metalcore import _core
from metalcore.array.core import Array
from metalcore.array.scan_launch import true_positions
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout, dense, reshaped

_last: list[tuple[weakref.ref[Array], int, Layout, Array]] = []
"""The last mask, its cell's version, its layout and its places, as `z[m] = z[m] + c[m]` has one
mask three times and each count is a wait."""


class Masked(NamedTuple):
    rows: Layout
    """Of the array, with the mask's axes as one."""
    places: Array
    """The rows that are selected."""


def masked(x: Array, key: Any) -> Masked | None:
    """`None` for any other key, and where the masked axes are no single one."""
    if type(key) is not Array or key.dtype is not dtypes.bool or key.device is not x.device:
        return None
    if not x.size or not key.ndim or key.shape != x.shape[: key.ndim]:
        return None
    rows = reshaped(x._layout, (key.size, *x.shape[key.ndim :]))
    return None if rows is None else Masked(rows, _places(key))


def _places(mask: Array) -> Array:
    _core.needs_values()
    version = mask._cell.version
    for seen, *state, places in _last.copy():
        if seen() is mask and version and state == [version, mask._layout]:
            return places
    plain = mask._layout._dense is None and not mask._cell.lent
    source = mask if plain else mask.copy()
    found, count = true_positions(source._cell.peek(), mask.size)
    places = Array._holding(found, dense((count,)), dtypes.int64)
    _last[:] = [(weakref.ref(mask, lambda _: _last.clear()), version, mask._layout, places)]
    return places
