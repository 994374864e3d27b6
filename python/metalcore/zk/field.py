"""Prime fields and their arrays."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from numbers import Integral
from typing import Any

import numpy as np

from metalcore.runtime import Buffer, Device, checks
from metalcore.zk import integers, ntt, secrecy
from metalcore.zk.elements import Elements, Kind, allocate, expect, resolve, upload
from metalcore.zk.integers import InvalidElement, Limbs
from metalcore.zk.launch import (
    arithmetic_kernel,
    first_faults,
    launch,
    new_faults,
    per_device,
    run_length,
)

__all__ = ["Field", "FieldArray", "Scalars", "goldilocks", "plain_scalars"]

_EXPONENT_BYTES = 48

# FieldOperation in field.metal.
_Op = IntEnum(
    "_Op",
    "ADD SUBTRACT MULTIPLY AFFINE ENCODE DECODE POWER INVERT POWERS GEOMETRIC IMPORT",
    start=0,
)


class Field(Kind):
    """The integers modulo a prime."""

    def __init__(
        self, name: str, shader_type: str, modulus: int, generator: int, *, montgomery: bool = True
    ) -> None:
        self.name = name
        self.modulus = modulus
        self.generator = generator
        """The least generator of the multiplicative group."""
        self.two_adicity = ((modulus - 1) & (1 - modulus)).bit_length() - 1
        """There are roots of unity up to the order `2 ** two_adicity`."""
        self.limbs = -(-modulus.bit_length() // 64)
        """The uint64 limbs of an element."""
        self.itemsize = 8 * self.limbs
        self.shader_type = shader_type
        """The type of an element, in the shaders' namespace `metalcore::zk`."""
        self._radix = 256**self.itemsize if montgomery else 1
        self._twiddles = per_device()

    def array(self, values: Iterable[int], device: Device | str | None = None) -> FieldArray:
        """An array from integers, each from 0 to below the modulus."""
        operation = f"{self.name}.array"
        numbers = integers.items(operation, values, "integers")
        rows = integers.pack(operation, numbers, self.modulus, self.limbs)
        return FieldArray(self, self._map(_Op.ENCODE, upload(resolve(device), rows)))

    def from_limbs(self, limbs: Limbs, device: Device | str | None = None) -> FieldArray:
        """An array from uint64 `[count, self.limbs]`: plain integers, the lowest limb first."""
        operation = f"{self.name}.from_limbs"
        rows = integers.limb_rows(operation, limbs, (self.limbs,))
        return FieldArray(self, self._encode(operation, rows, resolve(device)))

    def from_montgomery(self, limbs: Limbs, device: Device | str | None = None) -> FieldArray:
        """`from_limbs` for values that were multiplied by `2 ** (64 * self.limbs)`."""
        operation = f"{self.name}.from_montgomery"
        rows = integers.limb_rows(operation, limbs, (self.limbs,))
        return FieldArray(self, self._import(operation, upload(resolve(device), rows)))

    def zeros(self, count: int, device: Device | str | None = None) -> FieldArray:
        """That many zeros."""
        count = checks.count(f"{self.name}.zeros", "count", count)
        buffer = allocate(resolve(device), count, self.itemsize)
        buffer.fill(0)
        return FieldArray(self, buffer)

    def powers(self, base: int, count: int, device: Device | str | None = None) -> FieldArray:
        """`1, base, base ** 2` and so on, `count` in all."""
        operation = f"{self.name}.powers"
        base = integers.below(operation, base, self.modulus)
        out = allocate(resolve(device), checks.count(operation, "count", count), self.itemsize)
        self._write_powers(base, out)
        return FieldArray(self, out)

    def root_of_unity(self, order: int) -> int:
        """The root that a transform of this length uses: `generator ** ((modulus - 1) / order)`."""
        order = checks.count(f"{self.name}.root_of_unity", "order", order)
        self._check_length(f"{self.name}.root_of_unity", order)
        return pow(self.generator, (self.modulus - 1) // order, self.modulus)

    def ntt(self, a: FieldArray, coset: int | None = None, *, rows: int = 1) -> FieldArray:
        """The values of the polynomial with coefficients `a` at `coset * root ** i`, in order of i.

        The length is a power of two. With no `coset` it is 1. `a` may hold several `rows`.
        """
        shift = self._check_transform("ntt", a, coset, rows)
        return self._transform(self._scale(a, rows, 1, shift), rows, reverse=False)

    def intt(self, a: FieldArray, coset: int | None = None, *, rows: int = 1) -> FieldArray:
        """The inverse of `ntt`: coefficients from values."""
        shift = self._check_transform("intt", a, coset, rows)
        first, ratio = pow(len(a) // rows, -1, self.modulus), pow(shift, -1, self.modulus)
        return self._scale(self._transform(a, rows, reverse=True), rows, first, ratio)

    def release_tables(self) -> None:
        """Frees the roots of unity that transforms keep: as many as the longest had elements."""
        self._twiddles.clear()

    def _scale(self, a: FieldArray, rows: int, first: int, ratio: int) -> FieldArray:
        """Element i of each row, times `first * ratio ** i`."""
        if ratio == 1:
            return a if first == 1 else a * first
        if rows == 1:
            return FieldArray(self, self._map(_Op.GEOMETRIC, a.buffer, x=ratio, y=first))
        return a * (self.powers(ratio, len(a) // rows, a.device) * first).tile(rows)

    def _transform(self, a: FieldArray, rows: int, *, reverse: bool) -> FieldArray:
        length = len(a) // rows
        twiddles = self._twiddles_for(a.device, length)
        values = ntt.transform(self.shader_type, a.buffer, rows, length, twiddles, reverse=reverse)
        return FieldArray(self, values)

    def _twiddles_for(self, device: Device, length: int) -> Buffer:
        """The table of ntt.metal. That of a longer transform begins with a shorter one's."""
        size, table = self.itemsize, self._twiddles.get(device)
        if table is None or table.nbytes < length * size:
            table = device.empty(length * size)
            for half in (1 << level for level in range(length.bit_length() - 1)):
                root = self.root_of_unity(2 * half)
                self._write_powers(root, table.slice(half * size, half * size))
            # Recorded work has not run, and may never.
            if not device._handle.recording():
                self._twiddles[device] = table
        return table

    def _check_length(self, operation: str, length: int) -> None:
        if length.bit_count() != 1 or length > 2**self.two_adicity:
            raise ValueError(
                f"{operation}: expected a length that is a power of two, at most "
                f"2**{self.two_adicity}, got {length}"
            )

    def _check_transform(self, name: str, a: FieldArray, coset: int | None, rows: int) -> int:
        operation = f"{self.name}.{name}"
        expect(operation, a, self)
        self._check_length(operation, a._row_length(operation, rows))
        if isinstance(coset, bool):
            raise TypeError(
                f"{operation}: expected the coset's offset, such as the field's generator, got {coset}"
            )
        shift = 1 if coset is None else integers.below(f"{operation}: coset", coset, self.modulus)
        if shift == 0:
            raise ValueError(f"{operation}: expected a coset other than 0")
        return shift

    def _stored(self, *values: int) -> bytes:
        """Constants as the shaders keep them."""
        stored = (value * self._radix % self.modulus for value in values)
        return b"".join(value.to_bytes(self.itemsize, "little") for value in stored)

    def _encode(self, operation: str, rows: Limbs, device: Device) -> Buffer:
        """Checks and converts plain integers. Each row is one index, and may hold several."""
        faults = new_faults(device)
        out = self._map(_Op.ENCODE, upload(device, rows), faults=faults)
        if (i := first_faults(faults)[0]) is not None:
            (value,) = integers.unpack(rows.reshape(-1, self.limbs)[i])
            index = i * self.limbs // rows[0].size
            raise InvalidElement(operation, index, f"{integers.NOT_REDUCED}, got {value}")
        return out

    def _import(self, operation: str, data: Buffer, radices: int = 1, group: int = 1) -> Buffer:
        """Checks and converts, in place, integers that carry Montgomery's factor `radices` times.

        An error counts `group` of them as one index, and does not show the value.
        """
        faults, factor = new_faults(data.device), pow(256, -radices * self.itemsize, self.modulus)
        self._map(_Op.IMPORT, data, x=factor * self._radix, out=data, faults=faults)
        if (i := first_faults(faults)[0]) is not None:
            problem = f"{integers.NOT_REDUCED}, got one that is not"
            raise InvalidElement(operation, i // group, problem)
        return data

    def _decode(self, stored: Buffer) -> Buffer:
        return self._map(_Op.DECODE, stored)

    def _read(self, stored: Buffer, *shape: int) -> Limbs:
        """Plain integers on the host, as `[count, *shape, limbs]`."""
        rows = self._decode(stored).read().view(np.uint64)
        return rows.reshape(-1, *shape, self.limbs)

    def _write_powers(self, base: int, out: Buffer) -> None:
        self._map(_Op.POWERS, out.device.empty(self.itemsize), x=base, y=1, out=out)

    def _map(
        self,
        operation: _Op,
        a: Buffer,
        b: Buffer | None = None,
        *,
        x: int = 0,
        y: int = 0,
        exponent: int = 0,
        out: Buffer | None = None,
        faults: Buffer | None = None,
    ) -> Buffer:
        device = a.device
        out = secrecy.empty(device, a.nbytes) if out is None else out
        count = out.nbytes // self.itemsize
        if count == 0:
            return out
        longest = 1 if "gpu" in device.features else 256
        if operation in (_Op.INVERT, _Op.POWERS, _Op.GEOMETRIC):
            longest = 1024 if operation == _Op.INVERT else 32 * longest
        run = run_length(device, count, longest)
        launch(
            arithmetic_kernel(device, "zk/field.metal", "field_map", ZK_FIELD=self.shader_type),
            -(-count // run),
            run * (3 + 2 * exponent.bit_length()),
            (operation, count, run),
            a,
            a if b is None else b,
            out,
            device.empty(16) if faults is None else faults,
            self._stored(x),
            self._stored(y),
            exponent.to_bytes(_EXPONENT_BYTES, "little"),
        )
        return out


class FieldArray(Elements[Field]):
    """Elements of a field. An operand is an array of the same length, or one integer for all."""

    __slots__ = ()

    def tolist(self) -> list[int]:
        """The elements as integers."""
        return integers.unpack(self.to_limbs())

    def to_limbs(self) -> Limbs:
        """uint64 `[count, limbs]`, as `Field.from_limbs` takes."""
        return self.kind._read(self.buffer)

    def inverse(self) -> FieldArray:
        """Each element's inverse, and 0 for 0."""
        return self._like(self.kind._map(_Op.INVERT, self.buffer))

    def sum(self, *, rows: int = 1) -> FieldArray:
        """The sum, as an array of one element; or that of each of `rows` rows."""
        field, device = self.kind, self.device
        width, terms = self._row_length(f"{field.name}.sum", rows), self.buffer
        if width == 0:
            return field.zeros(rows, device)
        kernel = arithmetic_kernel(device, "zk/sums.metal", "sum_runs", ZK_FIELD=field.shader_type)
        while width > 1:
            run = max(16, run_length(device, rows * width, 1024))
            runs = -(-width // run)
            sums = allocate(device, rows * runs, field.itemsize)
            launch(kernel, rows * runs, run, (width, run), terms, sums)
            terms, width = sums, runs
        return self._like(terms)

    def _affine(self, factor: int, offset: int) -> FieldArray:
        return self._like(self.kind._map(_Op.AFFINE, self.buffer, x=factor, y=offset))

    def _constant(self, symbol: str, value: object) -> int:
        return integers.below(f"{self.kind.name} {symbol}", value, self.kind.modulus)

    def _pairwise(self, symbol: str, operation: _Op, other: FieldArray) -> FieldArray:
        expect(f"{self.kind.name} {symbol}", other, self.kind, self.device, len(self))
        return self._like(self.kind._map(operation, self.buffer, other.buffer))

    def __neg__(self) -> FieldArray:
        return self._affine(-1, 0)

    def __add__(self, other: FieldArray | int) -> FieldArray:
        if isinstance(other, Elements):
            return self._pairwise("+", _Op.ADD, other)
        return self._affine(1, self._constant("+", other))

    def __sub__(self, other: FieldArray | int) -> FieldArray:
        if isinstance(other, Elements):
            return self._pairwise("-", _Op.SUBTRACT, other)
        return self._affine(1, -self._constant("-", other))

    def __rsub__(self, other: int) -> FieldArray:
        return self._affine(-1, self._constant("-", other))

    def __mul__(self, other: FieldArray | int) -> FieldArray:
        if isinstance(other, FieldArray):
            return self._pairwise("*", _Op.MULTIPLY, other)
        if isinstance(other, Elements):
            return NotImplemented
        return self._affine(self._constant("*", other), 0)

    __radd__ = __add__
    __rmul__ = __mul__

    def __pow__(self, exponent: int) -> FieldArray:
        """Any integer power. `0 ** 0` is 1, and a negative power of 0 is 0."""
        exponent = integers.integer(f"{self.kind.name} **", exponent)
        base = self.inverse() if exponent < 0 else self
        reduced = exponent and (abs(exponent) - 1) % (self.kind.modulus - 1) + 1
        return self._like(self.kind._map(_Op.POWER, base.buffer, exponent=reduced))


Scalars = FieldArray | Iterable[int]


def plain_scalars(
    operation: str, field: Field, scalars: Any, device: Device, count: int
) -> tuple[Buffer, bool]:
    """Scalars for `count` items as plain integers on the device, and whether one serves all."""
    if isinstance(scalars, Elements):
        expect(operation, scalars, field, device, count)
        return field._decode(scalars.buffer), False
    if isinstance(scalars, Integral):
        number = integers.below(operation, scalars, field.modulus)
        return device.buffer(number.to_bytes(field.itemsize, "little")), True
    numbers = integers.items(operation, scalars, "integers")
    if len(numbers) != count:
        raise ValueError(f"{operation}: expected equal lengths, got {count} and {len(numbers)}")
    return upload(device, integers.pack(operation, numbers, field.modulus, field.limbs)), False


goldilocks = Field("goldilocks", "Goldilocks", 2**64 - 2**32 + 1, 7, montgomery=False)
"""The field of 2^64 - 2^32 + 1."""
