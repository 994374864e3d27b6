"""Updates through an index in which every repeat of a place counts, as by NumPy's `ufunc.at`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from metalcore.array import conversion, indexing
from metalcore.array.claims import MOST_OFFSETS, LastEqual
from metalcore.array.core import Array, apply
from metalcore.array.creation import arange, asarray, full
from metalcore.array.manipulation import broadcast_to, moveaxis
from metalcore.array.reductions import min as least
from metalcore.array.scatter_fold import scatter_fold
from metalcore.array.writes import assign, fitted, require_writable
from metalcore.graph import dtypes
from metalcore.graph.layout import dense, layout_of
from metalcore.graph.operations import OPERATIONS
from metalcore.graph.primitives import Fold

_MOST_REWRITTEN = 4
"""A target of at most this many rows for each index is rewritten whole, which needs no hashing."""


class _Rows:
    """What an index selects, as rows of a table with one for each place that it could name."""

    def __init__(self, name: str, x: Array, key: Any) -> None:
        self.x, self.selection = x, indexing.select(x, key)
        picks, picked, after, rest = self.selection
        self.length = math.prod(picked)
        if self.length > MOST_OFFSETS:
            raise ValueError(f"{name}: expected at most 2**30 indices, got {self.length}")
        end = len(rest.shape) - after
        self.axes = tuple(range(end - len(picked), end))
        others = [a for a in range(len(rest.shape)) if a not in self.axes]
        self.extents = tuple(pick.extent for pick in picks)
        self.row = tuple(rest.shape[a] for a in others)
        strides = (*(pick.stride for pick in picks), *(rest.strides[a] for a in others))
        self.table = x._as(layout_of((*self.extents, *self.row), strides, rest.offset))

    def numbered(self) -> tuple[Array, Any]:
        """The number of each selected row, and whether an index is out of range."""
        total: Any = 0
        wrong: Any = False
        for pick in self.selection.picks:
            places = asarray(indexing.places_of(pick, -1), device=self.x.device)
            total = total * pick.extent + places
            if isinstance(pick.places, Array):
                wrong = (least(places) < 0) | wrong
        return broadcast_to(total, self.selection.picked).reshape(-1), wrong

    def places(self) -> Array:
        """Those numbers; all -1 if an index is out of range."""
        total, wrong = self.numbered()
        return total if wrong is False else apply(OPERATIONS["where"], wrong, -1, total)

    def of(self, name: str, values: Array) -> Array:
        """A row of `values` for each selected one."""
        shape = self.selection.rest.shape
        spread = broadcast_to(fitted(name, values, dense(shape)), shape)
        moved = moveaxis(spread, self.axes, tuple(range(len(self.axes))))
        return moved.reshape(self.length, *self.row)

    def selected(self, rows: Array) -> Array:
        """The inverse of `of`."""
        spread = rows.reshape(*self.selection.picked, *self.row)
        return moveaxis(spread, tuple(range(len(self.axes))), self.axes)


def _picking(x: Array, key: Any) -> tuple[Array, Any]:
    """The same selection, by a key that has an integer or an array."""
    items = key if isinstance(key, tuple) else (key,)
    if all(item is None or item is ... or isinstance(item, slice) for item in items):
        return x[None], (0, *items)
    return x, key


def _checked(name: str, x: Any, values: tuple[Any, ...]) -> list[Array]:
    """The values as arrays. Python's numbers take the dtype in which they meet `x`."""
    if not isinstance(x, Array):
        raise TypeError(f"{name}: expected a metalcore array to update, got {type(x).__name__}")
    require_writable(name, x)
    conversion.device_of(name, (x, *values))
    return [
        full((), each, dtypes.result_type(x, each), device=x.device)
        if type(each) in dtypes.PYTHON_NUMBERS
        else conversion.operand(name, each, x)
        for each in values
    ]


def fold_at(name: str, fold: Fold, x: Array, key: Any, value: Any) -> None:
    """Folds `value` into `x[key]`. Beyond `x`, it needs memory in proportion to `x[key]`."""
    (values,) = _checked(name, x, (value,))
    dtype = dtypes.result_type(x, values)
    x, key = _picking(x, key)
    rows = _Rows(name, x, key)
    values = rows.of(name, values)
    if not rows.length:
        return
    if (count := math.prod(rows.extents)) <= _MOST_REWRITTEN * rows.length:
        places, wrong = rows.numbered()
        old = rows.table.astype(dtype, copy=False).reshape(count, *rows.row)
        new = scatter_fold(fold, old, places.astype(dtypes.int32), values)
        new = new if wrong is False else apply(OPERATIONS["where"], wrong, old, new)
        x._cell.note_scatter()
        assign(rows.table, new.reshape(rows.table.shape))
        return
    places = rows.places()
    # Each place's total is made in the last row that names it, which is the one assigned.
    last = Array._node(x.device, LastEqual(count), places.shape, dtypes.int64, places)
    old = rows.of(name, x[key]).astype(dtype, copy=False)
    x[key] = rows.selected(scatter_fold(fold, old, last, values))


def apply_at(name: str, function: Callable[..., Array], x: Array, key: Any, *others: Any) -> None:
    """`x[key] = function(x[key], *others)`, in a round for each repeat of a place. It waits."""
    values = _checked(name, x, others)
    rows = _Rows(name, *_picking(x, key))
    values = [rows.of(name, each) for each in values]
    if not rows.length:
        return
    # In reverse, the last of the equal places is the first to be applied.
    places, left = rows.places(), arange(rows.length, device=x.device)[::-1]
    if int(places[0]) < 0:
        return
    grid = dense(rows.extents)
    while left.size:
        last = Array._node(x.device, LastEqual(grid.size), left.shape, dtypes.int64, places[left])
        first = last == arange(left.size, device=x.device)
        now, left = left[first], left[~first]
        at = tuple(places[now] // s % n for n, s in zip(grid.shape, grid.strides, strict=True))
        rows.table[at] = function(rows.table[at], *(each[now] for each in values))
