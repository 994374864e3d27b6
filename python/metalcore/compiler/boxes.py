"""Views that are slices: each of their axes runs along one axis of what they view."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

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
    strides = dense(shape).strides
    corner = [view.offset // stride % n for n, stride in zip(shape, strides, strict=True)]
    low, high = list(corner), list(corner)
    moves: list[tuple[int, int] | None] = []
    for extent, stride in zip(view.shape, view.strides, strict=True):
        if extent == 1 or stride == 0:
            moves.append(None)
            continue
        axis = next(a for a, each in enumerate(strides) if each <= abs(stride))
        step, rest = divmod(stride, strides[axis])
        (high if step > 0 else low)[axis] += step * (extent - 1)
        if rest or low[axis] < 0 or high[axis] >= shape[axis]:
            return None
        moves.append((axis, step))
    return Box(tuple(corner), tuple(moves))
