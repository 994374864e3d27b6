"""Softmax and its logarithm, in float32."""

from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of
from metalcore.graph.memo import memoized
from metalcore.nn.arguments import floats
from metalcore.transforms.derivatives import stop_gradient

__all__ = ["log_softmax", "softmax"]


def _softmax(name: str, input: Any, axis: int, logarithm: bool) -> Array:
    x: Array = floats(name, input=input)[0]
    axis = axis_of(name, axis, max(x.ndim, 1))
    if not x.size:
        return x.copy()
    wide = x.astype(dtypes.float32, copy=False).reshape(x.shape or 1)
    shifted = wide - stop_gradient(wide).max(axis, keepdims=True)
    weights = ew.exp(shifted)
    total = weights.sum(axis, keepdims=True)
    result: Array = shifted - ew.log(total) if logarithm else weights * (1 / total)
    return result.astype(x.dtype, copy=False).reshape(x.shape)


@memoized
def softmax(input: Any, axis: int = -1, *, dim: int | None = None) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`, or `dim`, with no overflow. A row of -inf is NaN."""
    return _softmax("softmax", input, axis if dim is None else dim, logarithm=False)


@memoized
def log_softmax(input: Any, axis: int = -1, *, dim: int | None = None) -> Array:
    """The logarithm of `softmax`, finite even where that underflows."""
    return _softmax("log_softmax", input, axis if dim is None else dim, logarithm=True)
