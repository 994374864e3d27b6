"""Applying an elementwise operation, which most other functions stand on."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array import conversion, nodes
from metalcore.array.ndarray import Array, as_scalar
from metalcore.array.view import OF_CHANNELS_LAST, READ_ONLY, View
from metalcore.array.writes import require_writable
from metalcore.graph import dtypes
from metalcore.graph.layout import common_shape
from metalcore.graph.memo import memoized
from metalcore.graph.operations import Operation

__all__ = ["Array", "accepts", "apply", "as_scalar", "is_scalar", "read_only", "require_writable"]

_OPERANDS = View, _core.PassedNumber, np.ndarray, np.generic, numbers.Number, list, tuple, range


def _type_of(operand: Any) -> Any:
    """A dtype, or the Python type of a number that adapts to the other operands."""
    if isinstance(operand, View):
        return operand.dtype
    kind = operand.type if type(operand) is _core.PassedNumber else type(operand)
    return kind if kind in (int, float, complex) else dtypes.canonical(kind)


def _widened(value: int) -> Any:
    """A number that compares with any integer as `value` does."""
    if -(2**63) <= value < 2**64:
        return np.int64(value) if value < 2**63 else np.uint64(value)
    return np.float64(np.inf if value > 0 else -np.inf)


def _apply(operation: Operation, *operands: Any) -> Array:
    """The pending result of an elementwise operation."""
    name = operation.name
    given = conversion.elementwise_operands(name, operands)
    device = conversion.device_of(name, given)
    shape = common_shape(name, *(each.shape for each in given if isinstance(each, View)))
    op, dtype = operation.rule([_type_of(each) for each in given])
    inputs = [
        each if isinstance(each, View) else nodes.number(each, kind)
        for each, kind in zip(given, op.inputs, strict=True)
    ]
    try:
        result = as_scalar(Array._node(device, op, shape, dtype, *inputs))
    except OverflowError:
        if dtype is not dtypes.bool or int not in map(type, given):
            raise
        return _apply(operation, *(_widened(e) if type(e) is int else e for e in given))
    if len(shape) == 4 and any(isinstance(e, View) and e._of_channels_last for e in given):
        result._flags = OF_CHANNELS_LAST
    return result


apply = memoized(_apply, passed=(1, 2, 3), elementwise=True)


def accepts(value: object) -> bool:
    """Whether an operator should take `value`, and not leave it to the other type."""
    return isinstance(value, _OPERANDS)


def is_scalar(x: Any) -> bool:
    """Whether `x` is a scalar of ours, NumPy's or Python's."""
    return x._scalar if isinstance(x, Array) else type(x) in dtypes.NUMBERS


def read_only(x: Array) -> Array:
    """A view of `x` that refuses writes."""
    return Array(x._cell, x._layout, x.dtype, READ_ONLY)
