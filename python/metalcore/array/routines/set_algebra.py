"""Unions, intersections and differences of the elements of arrays. Each waits for its size."""

from __future__ import annotations

from typing import Any

from metalcore.array.core import Array
from metalcore.array.joining import concat, pad
from metalcore.array.sets import isin, unique
from metalcore.array.sorting import argsort, exact_operands, sort


def _distinct(x: Array, assume_unique: bool = False) -> Array:
    found: Any = x.reshape(-1) if assume_unique else unique(x)
    return found  # type: ignore[no-any-return]


def union1d(ar1: Any, ar2: Any) -> Array:
    """What is in either array, sorted."""
    return _distinct(concat(exact_operands("union1d", ar1, ar2), None))


def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """What is in both arrays, sorted; with `return_indices`, also where each first is in them."""
    given = exact_operands("intersect1d", ar1, ar2)
    (a, in_a), (b, in_b) = (unique(each, return_index=True) for each in given)
    order = argsort(both := concat([a, b]))
    both = both[order]
    shared = (both[1:] == both[:-1]).nonzero()[0]
    if not return_indices:
        return both[shared]
    return both[shared], in_a[order[shared]], in_b[order[shared + 1] - len(a)]


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    """What is in the first array only; sorted, unless `assume_unique`."""
    a, b = exact_operands("setdiff1d", ar1, ar2)
    a = _distinct(a, assume_unique)
    return a[isin(a, b, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    """What is in exactly one of the arrays, sorted."""
    both = sort(concat([_distinct(x, assume_unique) for x in exact_operands("setxor1d", ar1, ar2)]))
    edges = pad(both[1:] != both[:-1], 1, constant_values=True)
    return both[edges[1:] & edges[:-1]] if both.size else both
