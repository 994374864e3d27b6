"""Python integers and limb arrays, checked on their way in."""

import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["InvalidElement", "Limbs", "below", "items", "limb_rows", "pack", "unpack"]

Limbs = NDArray[np.uint64]
NOT_REDUCED = "expected a value from 0 to below the modulus"


class InvalidElement(ValueError):
    """An item of an input that is no element: `problem` says why, and `index` which."""

    def __init__(self, operation: str, index: int, problem: str) -> None:
        super().__init__(operation, index, problem)
        self.index = index
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.args[0]}: index {self.index}: {self.problem}"


def shown(value: int) -> str:
    """An integer for a message; Python refuses to print the very long ones."""
    return str(value) if value.bit_length() <= 512 else f"one of {value.bit_length()} bits"


def integer(context: str, value: Any) -> int:
    """`value` as an `int`. A float is refused, since it may have lost digits."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{context}: expected an integer, got {type(value).__name__}") from None


def below(operation: str, value: Any, modulus: int) -> int:
    """`value` as an integer from 0 to below `modulus`."""
    number = integer(operation, value)
    if not 0 <= number < modulus:
        raise ValueError(f"{operation}: {NOT_REDUCED}, got {shown(number)}")
    return number


def items(operation: str, values: Any, kind: str) -> list[Any]:
    """The items of anything that has them in an order."""
    if isinstance(values, np.ndarray) and values.ndim:
        return list(values.tolist())
    if isinstance(values, str | bytes | bytearray | Mapping | Set | np.ndarray) or not isinstance(
        values, Iterable
    ):
        raise TypeError(f"{operation}: expected a sequence of {kind}, got {type(values).__name__}")
    return list(values)


def pack(operation: str, values: list[Any], modulus: int, limbs: int, group: int = 1) -> Limbs:
    """Integers below `modulus` as rows of limbs. Errors count `group` values as one index."""
    parts = []
    for i, value in enumerate(values):
        number = value if type(value) is int else integer(f"{operation}: index {i // group}", value)
        if not 0 <= number < modulus:
            raise InvalidElement(operation, i // group, f"{NOT_REDUCED}, got {shown(number)}")
        parts.append(number.to_bytes(8 * limbs, "little"))
    return np.frombuffer(b"".join(parts), np.uint64).reshape(-1, limbs)


def unpack(rows: Limbs) -> list[int]:
    """The integer in each run of the last axis."""
    data, size = rows.tobytes(), 8 * rows.shape[-1]
    return [int.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size)]


def limb_rows(operation: str, limbs: Any, shape: tuple[int, ...]) -> Limbs:
    """A uint64 array as `[count, *shape]`. It may be flat, or have one flat row for each item."""
    if not isinstance(limbs, np.ndarray) or limbs.dtype.kind != "u" or limbs.itemsize != 8:
        got = limbs.dtype if isinstance(limbs, np.ndarray) else type(limbs).__name__
        raise TypeError(f"{operation}: expected a NumPy array of uint64, got {got}")
    width = int(np.prod(shape))
    flat = limbs.ndim == 1 and limbs.size % width == 0
    if not flat and limbs.shape[1:] not in (shape, (width,)) and limbs.shape != shape:
        raise ValueError(
            f"{operation}: expected limbs of shape (count, {', '.join(map(str, shape))}), "
            f"got {limbs.shape}"
        )
    return np.ascontiguousarray(limbs, np.uint64).reshape(-1, *shape)
