"""The nodes of a concatenation, for `concat` and for lists that hold arrays."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from metalcore.array.ndarray import Array, warn_of_imaginary_loss
from metalcore.graph.dtypes import DType
from metalcore.graph.primitives import EMPTY, Concatenate

_MOST_STACKED = 27
_MOST_SELECTED = 6
"""An element of a concatenation is selected from all its parts, so many are written one by one."""


def concatenated(parts: Sequence[Array], axis: int, dtype: DType) -> Array:
    """`parts` are on one device, and their shapes differ only on `axis`."""
    first = parts[0]
    edges = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    shape = *first.shape[:axis], edges[-1], *first.shape[axis + 1 :]
    filled = [part for part in parts if part.size]
    alike = len({part.shape for part in filled}) == 1
    if 0 < len(filled) <= (_MOST_STACKED if alike else _MOST_SELECTED):
        for part in filled:
            warn_of_imaginary_loss(part.dtype, dtype)
        return Array._node(first.device, Concatenate(axis), shape, dtype, *filled)
    joined = Array._node(first.device, EMPTY, shape, dtype)
    for part, (start, stop) in zip(parts, itertools.pairwise(edges), strict=True):
        joined[*[slice(None)] * axis, start:stop] = part
    return joined
