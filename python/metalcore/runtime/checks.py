"""Argument checks whose errors name the operation."""

import operator
from typing import Any

_LARGEST = 2**63 - 1


def count(operation: str, name: str, value: Any) -> int:
    """`value` as a non-negative integer that the core can hold."""
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(
            f"{operation}: expected an integer for {name}, got {type(value).__name__}"
        ) from None
    if not 0 <= number <= _LARGEST:
        raise ValueError(f"{operation}: expected {name} from 0 to 2**63 - 1, got {number}")
    return number


def counts(operation: str, name: str, value: Any, most: int) -> tuple[int, ...]:
    """One count, or a sequence of one to `most`."""
    items = value if isinstance(value, tuple | list) or getattr(value, "ndim", False) else [value]
    if not 1 <= len(items) <= most:
        raise ValueError(f"{operation}: expected 1 to {most} sizes for {name}, got {len(items)}")
    return tuple(count(operation, name, item) for item in items)
