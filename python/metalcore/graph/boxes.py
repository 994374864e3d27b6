"""Views that are slices: each of their axes runs along one axis of what they view."""

from __future__ import annotations

import itertools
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


def frame_of(view: Layout, whole: Layout) -> Layout:
    """A dense layout of the size of `whole`, of which `view` is a slice if that can be had."""
    if view.contiguous and view.size == whole.size:
        return dense(view.shape)
    if not view.size or ((box := box_of(view, whole.shape)) and box.is_one_to_one()):
        return whole
    moving = {abs(s) for n, s in zip(view.shape, view.strides, strict=True) if n > 1 and s}
    ends = [whole.size, *sorted(moving | {1}, reverse=True)]
    if any(outer % inner for outer, inner in itertools.pairwise(ends)):
        return whole
    return dense(tuple(outer // inner for outer, inner in itertools.pairwise(ends)))
