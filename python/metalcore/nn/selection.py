"""`topk`."""

from __future__ import annotations

from typing import Any, NamedTuple

from metalcore.array.core import Array
from metalcore.array.indexing import take_along_axis
from metalcore.array.sorting import argsort
from metalcore.graph.layout import axis_of
from metalcore.nn.arguments import count, operands
from metalcore.transforms.derivatives import stop_gradient

__all__ = ["topk"]


class TopK(NamedTuple):
    values: Array
    indices: Array


def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> TopK:
    """The `k` largest or smallest along an axis, in order, with their places. It sorts the axis."""
    (x,) = operands("topk", input)
    axis = axis_of("topk", dim, x.ndim)
    if count("topk", "k", k, 0) > x.shape[axis]:
        raise ValueError(f"topk: expected k of at most {x.shape[axis]} for {x.shape}, got {k}")
    order = argsort(stop_gradient(x), axis=axis, descending=largest)
    places = order[*[slice(None)] * axis, :k].copy()
    return TopK(take_along_axis(x, places, axis), places)
