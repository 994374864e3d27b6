"""Checks of what a transform is given, and of what its function returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from metalcore.array import conversion
from metalcore.array.core import Array, as_scalar
from metalcore.graph import dtypes
from metalcore.transforms.tape import user_line
from metalcore.transforms.values import is_inexact


def described(x: Any) -> str:
    if isinstance(x, Array):
        return f"{x.dtype}{list(x.shape)}"
    return "NumPy's " * isinstance(x, np.generic | np.ndarray) + type(x).__name__


def check_function(operation: str, function: Any) -> None:
    if not callable(function):
        raise TypeError(f"{operation}: expected a function, got {type(function).__name__}")


def arrays(operation: str, what: str, leaves: Sequence[Any], *beside: Any) -> list[Array]:
    """Numbers and NumPy's arrays go to the device of the others."""
    known = [x for x in (*leaves, *beside) if isinstance(x, Array)]
    found = []
    for x in leaves:
        if type(x) in dtypes.NUMBERS:
            x = as_scalar(conversion.operand(operation, x, *known[:1]))
        elif isinstance(x, np.ndarray):
            x = conversion.operand(operation, x, *known[:1])
        elif not isinstance(x, Array):
            raise TypeError(
                f"{operation}: expected {what} of arrays, or of tuples, lists and dicts of them, "
                f"got {type(x).__name__} at {user_line()}"
            )
        found.append(x)
    return found


def differentiable(operation: str, leaves: Sequence[Any], *beside: Any) -> list[Array]:
    found = arrays(operation, "arguments", leaves, *beside)
    for x in found:
        if not is_inexact(x.dtype):
            raise TypeError(
                f"{operation}: expected real or complex floats to differentiate by, got "
                f"{described(x)} at {user_line()}. Convert it with astype."
            )
    return found


def like(operation: str, what: str, given: Any, x: Array) -> Array:
    """A tangent or cotangent of `x`."""
    with conversion.meeting(x):
        (found,) = arrays(operation, what, [given], x)
    conversion.device_of(operation, (x, found))
    if found.shape != x.shape or (found.dtype.kind == "c" and x.dtype.kind != "c"):
        raise ValueError(
            f"{operation}: expected {what} like {described(x)}, got {described(found)} at "
            f"{user_line()}"
        )
    return found.astype(x.dtype, copy=False)
