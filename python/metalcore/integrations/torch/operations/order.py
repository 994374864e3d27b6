"""Keeps the order of an array's axes in memory through an operation, as PyTorch does. So images
stay channels-last from one convolution to the next, and what lies between becomes an epilogue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import metalcore as mc
from metalcore import Array
from metalcore.integrations.torch.operations.table import Function


def order_of(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The axes, outermost in memory first. Those that go nowhere keep their places."""
    moving = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return [next(by_stride) if axis in moving else axis for axis in range(len(shape))]


def restored(x: Array, order: Sequence[int]) -> Array:
    """The inverse of `x.transpose(order)`."""
    return x.transpose([order.index(axis) for axis in range(x.ndim)])


def in_order(function: Function, *args: Any, **options: Any) -> Any:
    """An elementwise function, whose result lies like the first argument of its shape."""
    arrays = [each for each in args if isinstance(each, Array)]
    shape = mc.broadcast_shapes(*(x.shape for x in arrays))
    order = next((order_of(shape, x.strides) for x in arrays if x.shape == shape), [])
    if order == sorted(order):
        return function(*args, **options)
    moved = [
        x[(None,) * (len(shape) - x.ndim)].transpose(order)
        if isinstance(x, Array) and x.ndim
        else x
        for x in args
    ]
    return restored(function(*moved, **options), order)


def converted(x: Array, dtype: Any) -> Array:
    if x.dtype == dtype:
        return x
    if x.dtype.kind == "c" and dtype.kind not in "bc":
        x = x.real
    result: Array = in_order(mc.astype, x, dtype)
    return result


def wrapped(number: Any, dtype: Any) -> Any:
    """PyTorch takes an int that is too large for an integer dtype modulo its range."""
    if type(number) is not int or dtype.kind not in "iu":
        return number
    low = int(mc.iinfo(dtype).min)
    return (number - low) % (1 << 8 * dtype.itemsize) + low


def wide(dtype: Any) -> Any:
    """What PyTorch computes in."""
    return mc.float32 if dtype in (mc.float16, mc.bfloat16) else dtype


def widened(x: Array) -> Array:
    return converted(x, wide(x.dtype))
