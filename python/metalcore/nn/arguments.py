"""The checks that every network operation makes."""

from __future__ import annotations

import operator
from typing import Any

from metalcore.array import conversion
from metalcore.array.core import Array
from metalcore.graph import dtypes

FLOATS = (dtypes.float32, dtypes.float16, dtypes.bfloat16)


def operands(operation: str, *values: Any) -> list[Any]:
    """Arrays of one device. Python's floats become float32, whatever the default."""
    return conversion.operands(operation, *values, floats=dtypes.float32)


def floats(operation: str, **named: Any) -> list[Any]:
    """Arrays of one device and one dtype that networks use. `None` stays, except for the first."""
    arrays: list[Any] = operands(operation, *named.values())
    first = next(iter(named))
    if arrays[0] is None or arrays[0].dtype not in FLOATS:
        raise TypeError(
            f"{operation}: expected float32, float16 or bfloat16 for {first}, got "
            f"{getattr(arrays[0], 'dtype', None)}. Convert it with {first}.astype(mc.float32)."
        )
    dtype = arrays[0].dtype
    for name, array in zip(named, arrays, strict=True):
        if array is not None and array.dtype is not dtype:
            raise TypeError(
                f"{operation}: expected {dtype} for {name}, as for {first}, got {array.dtype}"
            )
    return arrays


def require_shape(
    operation: str, name: str, array: Array | None, shape: tuple[int, ...], because: str
) -> None:
    if array is not None and array.shape != shape:
        raise ValueError(
            f"{operation}: expected {name} of shape {shape} for {because}, got {array.shape}"
        )


def count(operation: str, name: str, given: Any, least: int = 1) -> int:
    try:
        number = operator.index(given)
    except TypeError:
        raise TypeError(f"{operation}: expected an integer for {name}, got {given!r}") from None
    if number < least:
        raise ValueError(f"{operation}: expected at least {least} for {name}, got {number}")
    return number


def pair(operation: str, name: str, given: Any, least: int = 1) -> tuple[int, int]:
    """A height and a width, from both or from one for both."""
    items = tuple(given) if isinstance(given, tuple | list) else (given,)
    if len(items) not in (1, 2):
        raise ValueError(f"{operation}: expected one or two integers for {name}, got {given!r}")
    return count(operation, name, items[0], least), count(operation, name, items[-1], least)


def sizes(operation: str, name: str, given: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    """One for each of `rank` axes, from that many or from one for all."""
    items = tuple(given) if isinstance(given, tuple | list) else (given,)
    if len(items) not in (1, rank):
        raise ValueError(f"{operation}: expected one integer or {rank} for {name}, got {given!r}")
    return tuple(count(operation, name, item, least) for item in items) * (rank // len(items))


def probability(operation: str, name: str, given: float) -> float:
    if not 0 <= given <= 1:
        raise ValueError(f"{operation}: expected a probability from 0 to 1 for {name}, got {given}")
    return float(given)
