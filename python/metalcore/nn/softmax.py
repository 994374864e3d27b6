"""Softmax and its logarithm."""

from typing import Any

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.manipulation import moveaxis, reshape
from metalcore.graph.layout import axis_of
from metalcore.nn.arguments import floats
from metalcore.nn.rows import aligned, rows_of

__all__ = ["log_softmax", "softmax"]


def _softmax(name: str, x: Array, axis: int, logarithm: bool) -> Array:
    axis = axis_of(name, axis, max(x.ndim, 1))
    if x.ndim == 0:
        return reshape(_softmax(name, reshape(x, (1,)), 0, logarithm), ())
    if axis != x.ndim - 1:
        return moveaxis(_softmax(name, moveaxis(x, axis, -1), -1, logarithm), -1, axis)
    out = x.device.empty(x.size * x.dtype.itemsize)
    if x.size:
        rows = rows_of(name, x.device, x.dtype, x.size // x.shape[-1], x.shape[-1])
        rows.run(rows.kernel("softmax", "row_softmax"), aligned(x), out, int(logarithm))
    return kernels.adopt(out, x.dtype, x.shape)


def softmax(input: Any, axis: int = -1) -> Array:
    """`exp(x) / sum(exp(x))` along an axis, with no overflow. As in PyTorch, a row of -inf is NaN."""
    (x,) = floats("softmax", input=input)
    return _softmax("softmax", x, axis, logarithm=False)


def log_softmax(input: Any, axis: int = -1) -> Array:
    """The logarithm of `softmax`, finite even where that underflows."""
    (x,) = floats("log_softmax", input=input)
    return _softmax("log_softmax", x, axis, logarithm=True)
