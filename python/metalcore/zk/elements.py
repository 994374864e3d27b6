"""What arrays of field elements, points and pairing values share."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from metalcore import runtime
from metalcore.runtime import Buffer, Device, checks
from metalcore.zk import integers, secrecy

__all__ = ["Elements", "Kind", "Named", "allocate", "expect", "resolve", "upload"]

LONGEST = 2**31 - 1


class Named:
    """Something of which a process has one, found by its name under `metalcore.zk`."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"metalcore.zk:{self.name}",)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Kind(Named):
    """A field or a group."""

    itemsize: int
    """The bytes of an element."""


K = TypeVar("K", bound=Kind)


def resolve(device: Device | str | None) -> Device:
    """The device meant by a `device` argument."""
    return device if isinstance(device, Device) else runtime.device(device)


def allocate(device: Device, count: int, itemsize: int) -> Buffer:
    """Room for that many items."""
    if count > LONGEST:
        raise ValueError(f"zk: expected at most 2**31 - 1 elements in an array, got {count}")
    return secrecy.empty(device, count * itemsize)


def upload(device: Device, rows: np.ndarray[Any, Any]) -> Buffer:
    """An untyped copy of an array that has a row for each item."""
    buffer = allocate(device, len(rows), rows[:1].nbytes)
    buffer.write(rows)
    return buffer


class Elements(Generic[K]):
    """An immutable one-dimensional array on a device.

    An integer index gives a Python value, and a slice an array. `==` compares whole arrays.
    """

    __slots__ = ("buffer", "kind")
    __array_ufunc__ = None

    def __init__(self, kind: K, buffer: Buffer) -> None:
        self.kind = kind
        """The field or group of the elements."""
        self.buffer = buffer
        """The elements as the shaders' types, for kernels of your own."""

    @property
    def device(self) -> Device:
        """Where the array is."""
        return self.buffer.device

    def tolist(self) -> list[Any]:
        """The elements as Python values."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.buffer.nbytes // self.kind.itemsize

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def _like(self, buffer: Buffer) -> Self:
        return type(self)(self.kind, buffer)

    @overload
    def __getitem__(self, index: slice) -> Self: ...
    @overload
    def __getitem__(self, index: int) -> Any: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            i = integers.integer(f"{self.kind.name} index", index)
            if not -len(self) <= i < len(self):
                raise IndexError(f"{self.kind.name}: index {i} is outside {len(self)} elements")
            return self[i:][:1].tolist()[0]
        span, size = range(len(self))[index], self.kind.itemsize
        if span.step != 1:
            return self.take(np.arange(span.start, span.stop, span.step))
        return self._like(self.buffer.slice(span.start * size, len(span) * size))

    def take(self, indices: ArrayLike) -> Self:
        """The elements at these indices, in their order."""
        operation, chosen = f"{self.kind.name}.take", np.asarray(indices)
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise TypeError(
                f"{operation}: expected a sequence of integers, got {chosen.dtype}{list(chosen.shape)}"
            )
        extremes = (int(chosen.min()), int(chosen.max())) if chosen.size else ()
        for i in extremes:
            if not -len(self) <= i < len(self):
                raise IndexError(f"{operation}: index {i} is outside {len(self)} elements")
        if extremes and extremes[0] < 0:
            chosen = chosen.astype(np.int64) % len(self)
        return self._gather(upload(self.device, chosen.astype(np.uint32)))

    def _gather(self, indices: Buffer) -> Self:
        """`take`, for valid uint32 indices on the device."""
        return self._moved("gather_rows", indices, indices.nbytes // 4)

    def _moved(self, name: str, how: Buffer | int, count: int) -> Self:
        out, width = allocate(self.device, count, self.kind.itemsize), self.kind.itemsize // 8
        if count:
            kernel = self.device.builtin("zk/gather.metal", name)
            kernel(self.buffer, how, out, width, grid=(count, width))
        return self._like(out)

    def _row_length(self, operation: str, rows: int) -> int:
        rows = checks.count(operation, "rows", rows)
        if rows == 0 or len(self) % rows:
            raise ValueError(
                f"{operation}: expected a number of rows that divides {len(self)}, got {rows}"
            )
        return len(self) // rows

    def bit_reversed(self, *, rows: int = 1) -> Self:
        """Each element moved to its index with the bits reversed, within each of `rows` rows."""
        operation = f"{self.kind.name}.bit_reversed"
        length = self._row_length(operation, rows)
        if length.bit_count() != 1:
            raise ValueError(f"{operation}: expected a length that is a power of two, got {length}")
        bits = length.bit_length() - 1
        return self._moved("bit_reverse_rows", bits, len(self)) if bits else self

    def repeat(self, times: int) -> Self:
        """Each element that many times over."""
        times = checks.count(f"{self.kind.name}.repeat", "times", times)
        return self._moved("repeat_rows", times, len(self) * times)

    def tile(self, times: int) -> Self:
        """The whole array that many times over."""
        times = checks.count(f"{self.kind.name}.tile", "times", times)
        out = allocate(self.device, len(self) * times, self.kind.itemsize)
        done = min(self.buffer.nbytes, out.nbytes)
        self.buffer.slice(0, done).copy_to(out)
        while (size := min(done, out.nbytes - done)) > 0:
            out.slice(0, size).copy_to(out.slice(done, size))
            done += size
        return self._like(out)

    def concatenate(self, *others: Self) -> Self:
        """This array followed by the others."""
        parts = [self, *others]
        for other in others:
            expect(f"{self.kind.name}.concatenate", other, self.kind, self.device)
        out = allocate(self.device, sum(map(len, parts)), self.kind.itemsize)
        offset = 0
        for part in parts:
            part.buffer.copy_to(out.slice(offset, part.buffer.nbytes))
            offset += part.buffer.nbytes
        return self._like(out)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Elements):
            return NotImplemented
        # Each element has one representation.
        return self.kind is other.kind and np.array_equal(self.buffer.numpy(), other.buffer.numpy())

    def __repr__(self) -> str:
        return f"<{len(self)} of {self.kind.name} on {self.device.name}>"


def expect(
    operation: str,
    array: object,
    kind: Kind,
    device: Device | None = None,
    count: int | None = None,
) -> None:
    """Refuses anything but an array of this kind, and of this device and length if given."""
    if not isinstance(array, Elements) or array.kind is not kind:
        got = f"one of {array.kind.name}" if isinstance(array, Elements) else type(array).__name__
        raise TypeError(f"{operation}: expected an array of {kind.name}, got {got}")
    if device is not None and array.device is not device:
        raise ValueError(
            f"{operation}: expected arrays on one device, got {device!r} and {array.device!r}"
        )
    if count is not None and len(array) != count:
        raise ValueError(f"{operation}: expected equal lengths, got {count} and {len(array)}")
