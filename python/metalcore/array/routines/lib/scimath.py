"""`metalcore.emath`: functions that turn complex outside their real domain. They wait, to see."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.creation import asarray
from metalcore.graph import dtypes

__all__ = ["arccos", "arcsin", "arctanh", "log", "log2", "log10", "logn", "power", "sqrt"]


def _within(x: Any, bounded: bool = False) -> Array:
    """`x`, as complex numbers if any is negative or, if `bounded`, over 1 in size."""
    array = asarray(x)
    if array.dtype.kind == "c" or not (ew.abs(array) > 1 if bounded else array < 0).any():
        return array
    return array.astype(dtypes.result_type(array, dtypes.complex64))


def _extended(function: Any, bounded: bool = False) -> Callable[[Any], Array]:
    return lambda x: function(_within(x, bounded))


sqrt, log, log2, log10 = map(_extended, (ew.sqrt, ew.log, ew.log2, ew.log10))
arccos, arcsin, arctanh = (_extended(each, True) for each in (ew.acos, ew.asin, ew.atanh))


def logn(n: Any, x: Any) -> Array:
    """The logarithm to base `n`."""
    return log(x) / log(n)


def power(x: Any, p: Any) -> Array:
    """`x` to the power `p`, which may be a negative integer."""
    base = _within(x)
    exponent = asarray(p, device=base.device)
    return ew.pow(base, exponent * 1.0 if (exponent.real < 0).any() else exponent)
