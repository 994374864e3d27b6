"""Views that are slices: each of their axes runs along one axis of what they view."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from metalcore import _core
from metalcore.graph.layout import Layout, Shape, dense


class Box(NamedTuple):
    corner: Shape
    """Where the view's first element lies."""
    moves: tuple[tuple[int, int] | None, ...]
    """For each axis of the view, the axis that it runs along and its step; `None` if it stays."""

    def is_one_to_one(self) -> bool:
        axes = [move[0] for move in self.moves if move]
        return len(set(axes)) == len(axes)


@lru_cache(1 << 10)
def box_of(view: Layout, shape: Shape) -> Box | None:
    """Of a view of a dense array of this shape."""
    if not (found := _core.box_in(view, dense(shape))):
        return None
    corner, axes, steps = found
    return Box(corner, tuple(move if move[1] else None for move in zip(axes, steps, strict=True)))


frame_of = _core.frame_of
