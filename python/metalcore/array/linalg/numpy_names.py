"""The functions whose signature in NumPy's main namespace differs from that in `linalg`."""

from __future__ import annotations

from typing import Any

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.linalg import vectors
from metalcore.array.manipulation import moveaxis, reshape
from metalcore.graph.memo import memoized

__all__ = ["cross", "outer"]


@memoized
def outer(a: Any, b: Any) -> Array:
    """The outer product of the flattened arrays."""
    x, y = kernels.operands("outer", a, b)
    return vectors.outer(reshape(x, (-1,)), reshape(y, (-1,)))


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """Cross products of 3-vectors. `axis` stands for the axes of both operands and the result."""
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = kernels.operands("cross", a, b)
    return moveaxis(vectors.cross(moveaxis(x, axisa, -1), moveaxis(y, axisb, -1)), -1, axisc)
