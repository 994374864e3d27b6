"""Checks of numbers that users give."""

from numbers import Integral


def whole_number(operation: str, name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{operation}: expected a whole number for {name}, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{operation}: expected {name} of at least {least}, got {value}")
    return int(value)
