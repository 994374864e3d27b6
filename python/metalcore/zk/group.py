"""The groups G1 and G2 of a curve, and arrays of their points."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.runtime import Buffer, Device, Kernel
from metalcore.zk import encoding as codec
from metalcore.zk import integers, secrecy
from metalcore.zk.elements import Elements, Kind, expect, resolve, upload
from metalcore.zk.field import Field, Scalars, plain_scalars
from metalcore.zk.integers import InvalidElement, Limbs
from metalcore.zk.launch import (
    arithmetic_kernel,
    first_faults,
    launch,
    new_faults,
    per_device,
    run_length,
    suits_teams,
)
from metalcore.zk.parameters import GroupParameters

__all__ = ["Group", "Point", "PointArray"]

Point = tuple[Any, Any] | None
"""`(x, y)`, where a coordinate of G2 is `(c0, c1)`, or `None` for infinity."""

# PointOperation in points.metal.
_Op = IntEnum(
    "_Op",
    "CHECK_CURVE CHECK_SUBGROUP CHECK_MULTIPLE DECOMPRESS NEGATE ADD MULTIPLY SCALE DOUBLE SUM "
    "NORMALIZE IS_FINITE",
    start=0,
)
_PRODUCTS = {
    _Op.CHECK_SUBGROUP: 1800,
    _Op.DECOMPRESS: 600,
    _Op.MULTIPLY: 3500,
    _Op.SCALE: 3500,
    _Op.DOUBLE: 1200,
}
_OFF_CURVE = "expected a point on the curve, got one that is not"
_OFF_SUBGROUP = "expected a point in the subgroup of prime order, got one outside it"


class Group(Kind):
    """G1 or G2. Calling it makes an array of points.

    Each way in checks that the points are on the curve and, unless `check_subgroup` is false, in
    the subgroup. Addition and multiplication are right outside the subgroup too; pairings are not.
    """

    def __init__(
        self, curve: str, shader_type: str, parameters: GroupParameters, base: Field, scalar: Field
    ) -> None:
        self.degree = len(parameters.b)
        """The elements of Fq in a coordinate."""
        self.name = f"{curve}.g{self.degree}"
        self.itemsize = 2 * self.degree * base.itemsize
        self.generator: Point = self._point(list(parameters.generator))
        """The standard generator."""
        self._base = base
        self._scalar = scalar
        self._parameters = parameters
        self._shader_type = shader_type
        self._shape = (2,) * self.degree
        self._cost = self.degree**2 * base.limbs**2 // 16
        self._constants = per_device()

    def __call__(
        self,
        points: Iterable[Point],
        device: Device | str | None = None,
        *,
        check_subgroup: bool = True,
    ) -> PointArray:
        """An array from affine pairs of integers, with `None` for infinity."""
        name, width = self.name, 2 * self.degree
        given = integers.items(name, points, "points")
        flat = [part for i, point in enumerate(given) for part in self._parts(i, point)]
        rows = integers.pack(name, flat, self._base.modulus, self._base.limbs, width)
        rows = rows.reshape(-1, width * self._base.limbs)
        for i in np.flatnonzero(~rows.any(axis=1)).tolist():
            if given[i] is not None:
                raise InvalidElement(name, i, f"{_OFF_CURVE}. Infinity is None.")
        return self._checked(name, self._base._encode(name, rows, resolve(device)), check_subgroup)

    def from_limbs(
        self, limbs: Limbs, device: Device | str | None = None, *, check_subgroup: bool = True
    ) -> PointArray:
        """An array from uint64 `[count, 2, limbs]`, or `[count, 2, 2, limbs]` for G2.

        Infinity is all zeros.
        """
        operation = f"{self.name}.from_limbs"
        rows = integers.limb_rows(operation, limbs, (*self._shape, self._base.limbs))
        stored = self._base._encode(operation, rows, resolve(device))
        return self._checked(operation, stored, check_subgroup)

    def from_montgomery(
        self, limbs: Limbs, device: Device | str | None = None, *, check_subgroup: bool = True
    ) -> PointArray:
        """`from_limbs` for coordinates in the form that `Field.from_montgomery` takes."""
        operation = f"{self.name}.from_montgomery"
        rows = integers.limb_rows(operation, limbs, (*self._shape, self._base.limbs))
        return self._import(operation, upload(resolve(device), rows), check_subgroup)

    def from_bytes(
        self,
        data: bytes,
        encoding: codec.Encoding = "ethereum",
        device: Device | str | None = None,
        *,
        check_subgroup: bool = True,
    ) -> PointArray:
        """An array from encoded points, one after another."""
        operation = f"{self.name}.from_bytes"
        rows, roots = codec.decode(operation, data, encoding, self._base, self.degree)
        stored = self._base._encode(operation, rows, resolve(device))
        if roots is not None:
            stored = self._map(_Op.DECOMPRESS, len(rows), stored, upload(stored.device, roots))
        return self._checked(operation, stored, check_subgroup)

    def _parts(self, index: int, point: Any) -> list[Any]:
        if point is None:
            return [0] * (2 * self.degree)
        parts = [point]
        for _ in range(self.degree):
            if not all(isinstance(part, tuple | list) and len(part) == 2 for part in parts):
                form = "(x, y)" if self.degree == 1 else "((x0, x1), (y0, y1))"
                raise TypeError(
                    f"{self.name}: index {index}: expected {form} or None, got {point!r:.80}"
                )
            parts = [half for part in parts for half in part]
        return parts

    def _point(self, parts: list[int]) -> Point:
        if not any(parts):
            return None
        if self.degree == 1:
            return parts[0], parts[1]
        return (parts[0], parts[1]), (parts[2], parts[3])

    def _import(self, operation: str, data: Buffer, subgroup: bool) -> PointArray:
        stored = self._base._import(operation, data, group=2 * self.degree)
        return self._checked(operation, stored, subgroup)

    def _checked(self, operation: str, stored: Buffer, subgroup: bool) -> PointArray:
        points, faults = PointArray(self, stored), new_faults(stored.device)
        if not (subgroup and self._parameters.eigenvalue):
            self._map(_Op.CHECK_CURVE, len(points), stored, faults=faults)
        elif suits_teams(stored.device, len(points)):
            constants = self._constants_on(stored.device)
            eigenvalue = constants.slice(constants.nbytes - 32, 32)
            multiples = self._multiply_in_teams(points, eigenvalue, shared=True)
            self._map(_Op.CHECK_MULTIPLE, len(points), stored, multiples, faults=faults)
        else:
            self._map(_Op.CHECK_SUBGROUP, len(points), stored, faults=faults)
        problems = zip(first_faults(faults), (_OFF_CURVE, _OFF_SUBGROUP), strict=False)
        if found := [(i, problem) for i, problem in problems if i is not None]:
            raise InvalidElement(operation, *min(found))
        return points

    def _kernel(self, device: Device, shader: str, name: str) -> Kernel:
        return arithmetic_kernel(
            device,
            shader,
            name,
            ZK_CURVE=self._shader_type,
            ZK_GROUP=self.degree,
            ZK_COORDINATE_BYTES=self.itemsize // 2,
        )

    def _constants_on(self, device: Device) -> Buffer:
        """GroupConstants in points.metal."""
        if device not in self._constants:
            base, group = self._base, self._parameters
            self._constants[device] = device.buffer(
                base._stored(*group.b, *group.cx, *group.cy, (base.modulus + 1) // 2)
                + (base.modulus // 4).to_bytes(base.itemsize, "little")
                + group.eigenvalue.to_bytes(32, "little")
            )
        return self._constants[device]

    def _map(
        self,
        operation: _Op,
        count: int,
        a: Buffer,
        b: Buffer | None = None,
        *,
        run: int = 1,
        faults: Buffer | None = None,
    ) -> Buffer:
        """Runs an operation, and gives its results as affine points."""
        device, threads = a.device, -(-count // run)
        projective = operation in (_Op.ADD, _Op.MULTIPLY, _Op.SCALE, _Op.DOUBLE, _Op.SUM)
        results = 2 * threads if projective else count
        size = 4 if operation == _Op.IS_FINITE else self.itemsize
        out = secrecy.empty(device, results * size if faults is None else 16)
        if count:
            launch(
                self._kernel(device, "zk/points.metal", "point_map"),
                threads,
                self._cost * _PRODUCTS.get(operation, 15 * run),
                (operation, count, run),
                self._constants_on(device),
                a,
                a if b is None else b,
                out,
                device.empty(16) if faults is None else faults,
            )
        return self._normalize(out) if projective else out

    def _normalize(self, projective: Buffer) -> Buffer:
        count = projective.nbytes // (2 * self.itemsize)
        run = run_length(projective.device, count, 256)
        return self._map(_Op.NORMALIZE, count, projective, run=run)

    def _multiply(self, points: PointArray, scalars: Buffer, shared: bool = False) -> PointArray:
        if suits_teams(points.device, len(points)):
            multiples = self._multiply_in_teams(points, scalars, shared)
            return PointArray(self, self._normalize(multiples))
        operation = _Op.SCALE if shared else _Op.MULTIPLY
        return PointArray(self, self._map(operation, len(points), points.buffer, scalars))

    def _multiply_in_teams(self, points: PointArray, scalars: Buffer, shared: bool) -> Buffer:
        device = points.device
        out = secrecy.empty(device, 2 * points.buffer.nbytes)
        self._kernel(device, "zk/point_teams.metal", "multiply_in_teams")(
            *(self._constants_on(device), points.buffer, scalars, 0 if shared else 8, out),
            groups=len(points),
            threadgroup=12 * self.degree,
        )
        return out

    def _double(self, points: PointArray, times: int) -> PointArray:
        count = points.device.buffer(times.to_bytes(4, "little"))
        return PointArray(self, self._map(_Op.DOUBLE, len(points), points.buffer, count))

    def _is_finite(self, points: PointArray) -> NDArray[np.uint32]:
        return self._map(_Op.IS_FINITE, len(points), points.buffer).read().view(np.uint32)


class PointArray(Elements[Group]):
    """Points of a group, with `+`, `-`, and `*` by an array of Fr, a list or one integer."""

    __slots__ = ()

    def tolist(self) -> list[Point]:
        """The points as affine pairs, with `None` for infinity."""
        flat, width = integers.unpack(self.to_limbs()), 2 * self.kind.degree
        return [self.kind._point(flat[i : i + width]) for i in range(0, len(flat), width)]

    def to_limbs(self) -> Limbs:
        """The uint64 array that `Group.from_limbs` takes."""
        return self.kind._base._read(self.buffer, *self.kind._shape)

    def to_bytes(self, encoding: codec.Encoding = "ethereum") -> bytes:
        """The encoded points, one after another."""
        group = self.kind
        rows = group._base._read(self.buffer, 2, group.degree)
        return codec.encode(f"{group.name}.to_bytes", rows, encoding, group._base)

    def sum(self) -> PointArray:
        """The sum, as an array of one point."""
        if len(self) == 0:
            return self._like(self.device.buffer(self.kind.itemsize))
        points = self
        while len(points) > 1:
            # Each thread ends with an inversion, which costs as much as dozens of additions.
            run = max(32, run_length(self.device, len(points), 1024))
            points = self._like(self.kind._map(_Op.SUM, len(points), points.buffer, run=run))
        return points

    def __neg__(self) -> PointArray:
        return self._like(self.kind._map(_Op.NEGATE, len(self), self.buffer))

    def __add__(self, other: PointArray) -> PointArray:
        expect(f"{self.kind.name} +", other, self.kind, self.device, len(self))
        return self._like(self.kind._map(_Op.ADD, len(self), self.buffer, other.buffer))

    def __sub__(self, other: PointArray) -> PointArray:
        expect(f"{self.kind.name} -", other, self.kind, self.device, len(self))
        return self + -other

    def __mul__(self, scalars: Scalars | int) -> PointArray:
        group = self.kind
        plain = plain_scalars(f"{group.name} *", group._scalar, scalars, self.device, len(self))
        return group._multiply(self, *plain)

    __rmul__ = __mul__
