"""Arguments as bytes, checked on their way to the device, and results on their way back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from metalcore.runtime import Device
from metalcore.zk import integers
from metalcore.zk.curve import bls12_381
from metalcore.zk.field import FieldArray
from metalcore.zk.group import PointArray
from metalcore.zk.integers import InvalidElement

__all__ = [
    "BLOB",
    "BYTES_PER_BLOB",
    "BYTES_PER_CELL",
    "CELL",
    "CELLS",
    "Bytes",
    "InvalidInput",
    "Items",
    "Many",
    "arguments",
    "point_bytes",
    "runs",
    "scalar_bytes",
]

BLOB, CELL, CELLS = 4096, 64, 128
"""The scalars of a blob and of a cell, and the cells of a blob that is extended to twice its size."""
BYTES_PER_BLOB, BYTES_PER_CELL = 32 * BLOB, 32 * CELL

Bytes = bytes | bytearray | memoryview
Many = Bytes | Iterable[Bytes]
"""Several items, in a sequence or one after another."""

_SIZES = {"blob": BYTES_PER_BLOB, "cell": BYTES_PER_CELL, "commitment": 48, "proof": 48}
_SIZES |= {"z": 32, "y": 32}
_AT_ONCE = 256  # Blobs, which bounds the device memory of a batch.


class InvalidInput(ValueError, RuntimeError):
    """Input that KZG refuses. It is both of the errors that `ckzg` raises."""


@dataclass(frozen=True)
class Items:
    """An argument's items, each of the right size."""

    operation: str
    name: str
    parts: list[Bytes]
    first: int | None
    """The number of the first item, where there may be several."""

    def __len__(self) -> int:
        return len(self.parts)

    def refuse(self, index: int, problem: str, within: str = "") -> InvalidInput:
        """The error for one item."""
        number = "" if self.first is None else f" {self.first + index}"
        return InvalidInput(f"{self.operation}: {self.name}{number}{within}: {problem}")

    def scalars(self, device: Device) -> FieldArray:
        """All the scalars, which are big-endian."""
        each = _SIZES[self.name] // 32
        limbs = np.empty((len(self), each, 4), np.uint64)
        for rows, part in zip(limbs, self.parts, strict=True):
            rows[:] = np.frombuffer(part, ">u8").reshape(each, 4)[:, ::-1]
        try:
            return bls12_381.Fr.from_limbs(limbs.reshape(-1, 4), device)
        except InvalidElement as error:
            index, element = divmod(error.index, each)
            raise self.refuse(index, error.problem, f", element {element}" * (each > 1)) from None

    def points(self, device: Device) -> PointArray:
        """The points, which are in the subgroup."""
        try:
            return bls12_381.g1.from_bytes(b"".join(self.parts), "zcash", device)
        except InvalidElement as error:
            raise self.refuse(error.index, error.problem) from None


def _items(operation: str, name: str, given: object, many: bool) -> Items:
    size = _SIZES[name]
    if not many:
        parts = [given]
    elif isinstance(given, Bytes):
        data = memoryview(bytes(given))
        if len(data) % size:
            raise InvalidInput(
                f"{operation}: expected {size} bytes for each {name}, got {len(data)} bytes"
            )
        parts = [data[i : i + size] for i in range(0, len(data), size)]
    else:
        try:
            parts = integers.items(operation, given, f"{name}s, or their bytes")
        except TypeError as error:
            raise InvalidInput(str(error)) from None
    items = Items(operation, name, [], 0 if many else None)
    for i, part in enumerate(parts):
        if not isinstance(part, Bytes):
            raise items.refuse(i, f"expected bytes, got {type(part).__name__}")
        if len(data := memoryview(bytes(part))) != size:
            raise items.refuse(i, f"expected {size} bytes, got {len(data)}")
        items.parts.append(data)
    return items


def arguments(operation: str, **given: object) -> list[Items]:
    """The items of each argument: as many as of the others for a batch, and else one."""
    many = operation.endswith("_batch")
    lists = [_items(operation, name, value, many) for name, value in given.items()]
    for items in lists[1:]:
        if len(items) != len(lists[0]):
            raise InvalidInput(
                f"{operation}: expected a {items.name} for each {lists[0].name}, "
                f"got {len(items)} for {len(lists[0])}"
            )
    return lists


def runs(*lists: Items) -> Iterator[list[Items]]:
    """The same lists, a part at a time."""
    for i in range(0, len(lists[0]), _AT_ONCE):
        yield [
            replace(items, parts=items.parts[i : i + _AT_ONCE], first=items.first if i == 0 else i)
            for items in lists
        ]


def _split(data: bytes, size: int) -> list[bytes]:
    return [data[i : i + size] for i in range(0, len(data), size)]


def point_bytes(points: PointArray) -> list[bytes]:
    """Each point, compressed."""
    return _split(points.to_bytes("zcash"), 48)


def scalar_bytes(scalars: FieldArray, each: int = 1) -> list[bytes]:
    """The bytes of `each` scalars at a time."""
    return _split(scalars.to_limbs()[:, ::-1].astype(">u8").tobytes(), 32 * each)
