"""Pairings, and the group of their values."""

from __future__ import annotations

import struct
from enum import IntEnum

from metalcore.runtime import Buffer, Device
from metalcore.runtime.structs import ShaderStruct
from metalcore.zk import integers
from metalcore.zk.elements import Elements, Kind, expect
from metalcore.zk.field import Field, Scalars, plain_scalars
from metalcore.zk.group import PointArray
from metalcore.zk.integers import Limbs
from metalcore.zk.launch import arithmetic_kernel, launch, per_device, run_length, suits_teams
from metalcore.zk.parameters import Parameters

__all__ = ["TargetArray", "TargetGroup"]

# PairingOperation and kLongestRun in pairing.metal.
_Op = IntEnum("_Op", "MILLER PRODUCT FINISH MULTIPLY INVERT POWER POWER_ALL", start=0)
_LONGEST_RUN = 4
_TEAM_JOB = ShaderStruct("zk/pairing_teams.metal", "TeamJob")
_TEAMWORK, _TEAM_THREADS = (_Op.MILLER, _Op.PRODUCT, _Op.FINISH), 72  # Of pairing_teams.metal.
_PRODUCTS = {_Op.MILLER: 9000, _Op.FINISH: 9000, _Op.POWER: 12000, _Op.POWER_ALL: 12000}


def _loop_digits(count: int) -> list[int]:
    """Signed binary digits with few that are not 0, from the one after the leading 1."""
    digits = []
    while count > 1:
        digit = count % 2 if count == 3 or count % 4 != 3 else -1
        digits.append(digit)
        count = (count - digit) // 2
    return digits[::-1]


class TargetGroup(Kind):
    """GT, the subgroup of Fq12 where pairings have their values."""

    def __init__(self, parameters: Parameters, base: Field, scalar: Field) -> None:
        self.name = f"{parameters.name}.gt"
        self.itemsize = 12 * base.itemsize
        self._parameters = parameters
        self._base = base
        self._scalar = scalar
        self._constants = per_device()

    def _constants_on(self, device: Device) -> Buffer:
        """PairingConstants in pairing.h."""
        if device not in self._constants:
            curve = self._parameters
            gamma = [part for pair in curve.frobenius() for part in pair]
            digits, seed = _loop_digits(curve.loop_count), abs(curve.seed)
            self._constants[device] = device.buffer(
                self._base._stored(*gamma, *(3 * part for part in curve.g2.b))
                + struct.pack("2Qi", seed, (seed + 1) // 3, len(digits))
                + struct.pack("76b", *digits, *[0] * (76 - len(digits)))
            )
        return self._constants[device]

    def _map(
        self,
        operation: _Op,
        a: Elements[TargetGroup] | PointArray,
        b: Buffer | None = None,
        run: int = 1,
    ) -> TargetArray:
        device, threads = a.device, -(-len(a) // run)
        out = device.empty(threads * self.itemsize)
        curve, constants = self._parameters.shader_type, self._constants_on(device)
        operands = constants, a.buffer, a.buffer if b is None else b, out
        if operation in _TEAMWORK and suits_teams(device, len(a)):
            shader = "zk/pairing_teams.metal"
            kernel = arithmetic_kernel(device, shader, "pair_in_teams", ZK_CURVE=curve)
            job = _TEAM_JOB.pack(operation, len(a), run)
            kernel(job, *operands, groups=threads, threadgroup=_TEAM_THREADS)
        elif threads:
            launch(
                arithmetic_kernel(device, "zk/pairing.metal", "pairing_map", ZK_CURVE=curve),
                threads,
                run * _PRODUCTS.get(operation, 54) * self._base.limbs**2 // 16,
                (operation, len(a), run),
                *operands,
            )
        return TargetArray(self, out)

    def _miller(self, g1s: PointArray, g2s: PointArray, run: int = 1) -> TargetArray:
        """Unfinished values: for each run of pairs, the product of their Miller functions."""
        return self._map(_Op.MILLER, g1s, g2s.buffer, run)

    def _finish(self, unfinished: TargetArray) -> TargetArray:
        return self._map(_Op.FINISH, unfinished)

    def _pairing_product(self, g1s: PointArray, g2s: PointArray) -> TargetArray:
        device, count = g1s.device, len(g1s)
        run = 1 if suits_teams(device, count) else run_length(device, count, _LONGEST_RUN)
        return self._finish(self._miller(g1s, g2s, run).prod())


class TargetArray(Elements[TargetGroup]):
    """Values of pairings, with `*`, and `**` by an array of Fr, a list or one integer."""

    __slots__ = ()

    def tolist(self) -> list[tuple[int, ...]]:
        """Twelve integers for each value: that of u^k v^j w^i is at 6 i + 2 j + k."""
        flat = integers.unpack(self.to_limbs())
        return [tuple(flat[i : i + 12]) for i in range(0, len(flat), 12)]

    def to_limbs(self) -> Limbs:
        """uint64 `[count, 12, limbs]`, in the order of `tolist`."""
        return self.kind._base._read(self.buffer, 12)

    def is_one(self) -> list[bool]:
        """Which values are the identity."""
        stored, one, size = self.buffer.read().tobytes(), self._one(), self.kind.itemsize
        return [stored[i : i + size] == one for i in range(0, len(stored), size)]

    def inverse(self) -> TargetArray:
        """Each value's inverse."""
        return self.kind._map(_Op.INVERT, self)

    def prod(self) -> TargetArray:
        """The product, as an array of one value."""
        values = self if len(self) else self._like(self.device.buffer(self._one()))
        while len(values) > 1:
            run = max(4, run_length(self.device, len(values), 256))
            values = self.kind._map(_Op.PRODUCT, values, run=run)
        return values

    def _one(self) -> bytes:
        return self.kind._base._stored(1, *[0] * 11)

    def __mul__(self, other: TargetArray) -> TargetArray:
        expect(f"{self.kind.name} *", other, self.kind, self.device, len(self))
        return self.kind._map(_Op.MULTIPLY, self, other.buffer)

    def __pow__(self, scalars: Scalars | int) -> TargetArray:
        group = self.kind
        operation = f"{group.name} **"
        plain, shared = plain_scalars(operation, group._scalar, scalars, self.device, len(self))
        return group._map(_Op.POWER_ALL if shared else _Op.POWER, self, plain)
