"""Reads a Groth16 key from snarkjs's `.zkey`.

Coordinates carry Montgomery's factor once, and coefficients twice.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.runtime import Device
from metalcore.zk.curve import Curve, bls12_381, bn254
from metalcore.zk.elements import allocate
from metalcore.zk.field import FieldArray
from metalcore.zk.groth16.sections import Section, SectionedFile
from metalcore.zk.group import Group, PointArray
from metalcore.zk.integers import InvalidElement
from metalcore.zk.sparse import SparseMatrix

__all__ = ["SECTIONS", "KeyFile"]

SECTIONS = {
    1: "protocol",
    2: "header",
    3: "IC",
    4: "coefficients",
    5: "A",
    6: "B1",
    7: "B2",
    8: "C",
    9: "H",
}
_NUMBERS = {name: number for number, name in SECTIONS.items()}
_PROTOCOLS = {2: "PLONK", 10: "FFLONK"}
_HEADER_POINTS = ("alpha1", "beta1", "beta2", "gamma2", "delta1", "delta2")
_COEFFICIENT = np.dtype([("matrix", "<u4"), ("row", "<u4"), ("column", "<u4"), ("value", "V32")])
_CHUNK = 32 << 20


@contextmanager
def _naming(section: Section, item: str) -> Iterator[None]:
    """`item` is a format for the index of a bad element."""
    try:
        yield
    except InvalidElement as error:
        raise ValueError(f"{section.place}, {item.format(error.index)}: {error.problem}") from None


def _curve_of(header: Section) -> tuple[Curve, bytes]:
    """The curve, and the bytes that name it."""
    for curve in (bn254, bls12_381):
        moduli = b"".join(
            struct.pack("<I", field.itemsize) + field.modulus.to_bytes(field.itemsize, "little")
            for field in (curve.Fq, curve.Fr)
        )
        if header.read(0, min(len(moduli), header.size)) == moduli:
            return curve, moduli
    raise header.refuse("the moduli of BN254 or BLS12-381", "others")


class KeyFile:
    """An open key. Making it checks every section's size against the header, and allocates nothing.

    `advance` hears of the bytes that have been read since its last call.
    """

    def __init__(self, file: SectionedFile, device: Device, advance: Callable[[int], None]) -> None:
        self._file, self._device, self._advance = file, device, advance
        if (protocol := int.from_bytes(file[1].read(0, 4), "little")) != 1:
            got = _PROTOCOLS.get(protocol, f"protocol {protocol}")
            raise file[1].refuse("a key for Groth16", f"one for {got}")
        header = file[2]
        self.curve, moduli = _curve_of(header)
        g1, g2 = self.curve.g1, self.curve.g2
        self._points_at = len(moduli) + 12
        header.expect_size(self._points_at + 3 * (g1.itemsize + g2.itemsize), "six points")
        counts: tuple[int, ...] = struct.unpack("<3I", header.read(len(moduli), 12))
        self.variables, self.public, self.domain = counts
        if self.public >= self.variables:
            raise header.refuse(f"fewer than {self.variables} public inputs", self.public)
        # The quotient is taken at the odd roots of twice the order.
        most = min(self.curve.Fr.two_adicity - 1, 29)
        if self.domain.bit_count() != 1 or self.domain > 2**most:
            raise header.refuse(f"a domain of a power of two, at most 2**{most}", self.domain)
        self._counts = dict.fromkeys(("A", "B1", "B2"), self.variables) | {
            "IC": self.public + 1,
            "C": self.variables - self.public - 1,
            "H": self.domain,
        }
        for name, count in self._counts.items():
            file[_NUMBERS[name]].expect_size(count * self._group(name).itemsize, f"{count} points")
        self._terms = int.from_bytes(file[4].read(0, 4), "little")
        file[4].expect_size(4 + self._terms * _COEFFICIENT.itemsize, f"{self._terms} coefficients")
        self._chunk = np.empty(min(_CHUNK, file.size), np.uint8)

    def _group(self, name: str) -> Group:
        return self.curve.g2 if name.endswith("2") else self.curve.g1

    def _chunks(
        self, section: Section, start: int, item: np.dtype[Any]
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        """The items from the byte `start` on, with the index of the first. Each replaces the last."""
        count, step = (section.size - start) // item.itemsize, len(self._chunk) // item.itemsize
        for first in range(0, count, step):
            chunk = self._chunk[: min(step, count - first) * item.itemsize]
            section.read_into(chunk, start + first * item.itemsize)
            yield first, chunk.view(item)
            self._advance(chunk.nbytes)

    def header_points(self) -> dict[str, PointArray]:
        """alpha1, beta1, beta2, gamma2, delta1 and delta2."""
        header, offset, points = self._file[2], self._points_at, {}
        for name in _HEADER_POINTS:
            group = self._group(name)
            limbs = np.frombuffer(header.read(offset, group.itemsize), np.uint64)
            if not limbs.any():
                # With delta at infinity, a proof would not be blinded.
                raise ValueError(f"{header.place}, {name}: expected a finite point, got infinity")
            with _naming(header, name):
                points[name] = group.from_montgomery(limbs, self._device)
            offset += group.itemsize
        return points

    def points(self, name: str) -> PointArray:
        """A section of points on the curve. Those of IC alone are checked to be in the subgroup."""
        section, group = self._file[_NUMBERS[name]], self._group(name)
        data = allocate(self._device, self._counts[name], group.itemsize)
        for first, chunk in self._chunks(section, 0, np.dtype(np.uint8)):
            data.write(chunk, first)
        with _naming(section, "point {}"):
            return group._import("", data, subgroup=name == "IC")

    def matrix(self) -> SparseMatrix:
        """The constraints' A and B as one matrix, which has a row of A and then its row of B."""
        section, field = self._file[4], self.curve.Fr
        data = allocate(self._device, self._terms, field.itemsize)
        rows, columns = np.empty(self._terms, np.uint32), np.empty(self._terms, np.uint32)
        values = np.empty(min(self._terms, _CHUNK // _COEFFICIENT.itemsize), "V32")
        for first, chunk in self._chunks(section, 4, _COEFFICIENT):
            part = {name: chunk[name].copy() for name in ("matrix", "row", "column")}
            for name, bound in zip(part, (2, self.domain, self.variables), strict=True):
                if part[name].max() >= bound:
                    i = int(part[name].argmax())
                    raise ValueError(
                        f"{section.place}, coefficient {first + i}: expected a {name} below "
                        f"{bound}, got {part[name][i]}"
                    )
            rows[first : first + len(chunk)] = 2 * part["row"] + part["matrix"]
            columns[first : first + len(chunk)] = part["column"]
            values[: len(chunk)] = chunk["value"]
            data.write(values[: len(chunk)].view(np.uint8), first * field.itemsize)
        with _naming(section, "coefficient {}"):
            coefficients = FieldArray(field, field._import("", data, radices=2))
        return SparseMatrix(coefficients, rows, columns, (2 * self.domain, self.variables))
