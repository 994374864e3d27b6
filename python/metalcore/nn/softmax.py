"""Softmax and its logarithm, in float32."""

import math
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.joining import pad
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of
from metalcore.graph.memo import memoized
from metalcore.nn.arguments import floats
from metalcore.transforms.derivatives import stop_gradient

__all__ = ["log_softmax", "softmax"]

_LONG, _PART = 1 << 16, 1 << 12


def _by_parts(x: Array) -> tuple[Array, Array]:
    """Each row's largest element, and its total. A row that no cache holds is read only once."""
    *rows, length = x.shape
    widths = [(0, 0)] * len(rows) + [(0, -length % _PART)]
    parts = pad(x, widths, constant_values=-math.inf).reshape(*rows, -1, _PART)
    tops = stop_gradient(parts).max(-1)
    totals = ew.exp(parts - ew.where(tops == -math.inf, 0, tops)[..., None]).sum(-1)
    top = tops.max(-1, keepdims=True)
    return top, (totals * ew.exp(tops - top)).sum(-1, keepdims=True)


def _softmax(name: str, input: Any, axis: int, logarithm: bool) -> Array:
    x: Array = floats(name, input=input)[0]
    axis = axis_of(name, axis, max(x.ndim, 1))
    if not x.size:
        return x.copy()
    wide = x.astype(dtypes.float32, copy=False).reshape(x.shape or 1)
    if axis == wide.ndim - 1 and wide.shape[axis] > _LONG:
        top, total = _by_parts(wide)
    else:
        top = stop_gradient(wide).max(axis, keepdims=True)
        total = ew.exp(wide - top).sum(axis, keepdims=True)
    shifted = wide - top
    result: Array = shifted - ew.log(total) if logarithm else ew.exp(shifted) * (1 / total)
    return result.astype(x.dtype, copy=False).reshape(x.shape)


@memoized
def softmax(input: Any, axis: int = -1, *, dim: int | None = None) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`, or `dim`, with no overflow. A row of -inf is NaN."""
    return _softmax("softmax", input, axis if dim is None else dim, logarithm=False)


@memoized
def log_softmax(input: Any, axis: int = -1, *, dim: int | None = None) -> Array:
    """The logarithm of `softmax`, finite even where that underflows."""
    return _softmax("log_softmax", input, axis if dim is None else dim, logarithm=True)
