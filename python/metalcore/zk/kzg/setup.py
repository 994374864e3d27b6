"""The trusted setup, from the text file that `ckzg` reads."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from metalcore.runtime import Device, checks
from metalcore.zk.bases import FixedBases
from metalcore.zk.curve import bls12_381
from metalcore.zk.elements import resolve
from metalcore.zk.group import PointArray
from metalcore.zk.integers import InvalidElement
from metalcore.zk.kzg import fk20
from metalcore.zk.kzg.wire import BLOB, CELL, InvalidInput

__all__ = ["TrustedSetup", "device_of", "load_trusted_setup"]

_LARGEST_FILE = 8 << 20
_PARTS = {
    "Lagrange point": (bls12_381.g1, BLOB),
    "G2 point": (bls12_381.g2, CELL + 1),
    "monomial point": (bls12_381.g1, BLOB),
}


class TrustedSetup:
    """The ceremony's points on a device, from `load_trusted_setup`. Tables are made at first use."""

    def __init__(
        self, lagrange: PointArray, g2: PointArray, monomial: PointArray, table_bytes: int
    ) -> None:
        self.device: Device = lagrange.device
        self._lagrange, self._g2, self._monomial = lagrange.bit_reversed(), g2, monomial
        self._table_bytes = table_bytes
        field = bls12_381.Fr
        self._roots = field.powers(field.root_of_unity(BLOB), BLOB, self.device).bit_reversed()
        self._generator = bls12_381.g1([bls12_381.g1.generator], self.device)
        self._g2_generator = bls12_381.g2([bls12_381.g2.generator], self.device)

    @cached_property
    def _blob_bases(self) -> FixedBases:
        return FixedBases(self._lagrange, self._table_bytes // 4)

    @cached_property
    def _cell_bases(self) -> FixedBases:
        return fk20.transformed_setup(self._monomial, 3 * self._table_bytes // 4)

    def _is_multiple(self, product: PointArray, point: PointArray, power: int) -> bool:
        """Whether `product` is `point` times that power of the ceremony's secret."""
        g2s = self._g2_generator.concatenate(self._g2[power : power + 1])
        return bls12_381.pairing_check(product.concatenate(-point), g2s)

    def __repr__(self) -> str:
        return f"<TrustedSetup on {self.device.name}>"


def device_of(operation: str, setup: object) -> Device:
    """The device of what must be a setup."""
    if not isinstance(setup, TrustedSetup):
        raise InvalidInput(
            f"{operation}: expected a setup from load_trusted_setup, got {type(setup).__name__}"
        )
    return setup.device


def _words(place: str, path: Path) -> list[str]:
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise InvalidInput(f"{place}: expected at most 8 MiB, got more")
    try:
        words = data.decode("utf-8-sig").split()
    except UnicodeDecodeError:
        raise InvalidInput(f"{place}: expected text in ASCII or UTF-8, got other bytes") from None
    if words[:2] != [str(BLOB), str(CELL + 1)]:
        raise InvalidInput(
            f"{place}: expected the counts {BLOB} and {CELL + 1} first, "
            f"got {' '.join(words[:2])!r:.40}"
        )
    if len(words) - 2 != (count := sum(count for _, count in _PARTS.values())):
        raise InvalidInput(
            f"{place}: expected {count} points (Lagrange, G2, then monomial), got {len(words) - 2}"
        )
    return words[2:]


def load_trusted_setup(
    path: str | os.PathLike[str],
    precompute: int = 0,
    device: Device | str | None = None,
    *,
    table_bytes: int = 64 << 20,
) -> TrustedSetup:
    """Reads `trusted_setup.txt`. `table_bytes` bounds the multiples kept, as in `FixedBases`.

    `precompute`, from 0 to 15, is `ckzg`'s way to size its tables, and changes nothing here.
    """
    operation = "kzg.load_trusted_setup"
    if checks.count(operation, "precompute", precompute) > 15:
        raise InvalidInput(f"{operation}: expected precompute from 0 to 15, got {precompute}")
    table_bytes = checks.count(operation, "table_bytes", table_bytes)
    place, home = f"{operation}: '{Path(path)}'", resolve(device)
    words, parts = iter(_words(place, Path(path))), []
    for name, (group, count) in _PARTS.items():
        encoded, digits = [], group.itemsize
        for i in range(count):
            word = next(words)
            if len(word) != digits or word.strip("0123456789abcdefABCDEF"):
                raise InvalidInput(
                    f"{place}, {name} {i}: expected {digits} hexadecimal digits, got {word!r:.200}"
                )
            encoded.append(bytes.fromhex(word))
        try:
            paired = group.degree == 2
            parts.append(group.from_bytes(b"".join(encoded), "zcash", home, check_subgroup=paired))
        except InvalidElement as error:
            raise InvalidInput(f"{place}, {name} {error.index}: {error.problem}") from None
    lagrange, g2, monomial = parts
    if bls12_381.pairing_check(lagrange[1:2].concatenate(-lagrange[:1]), g2[:2]):
        raise InvalidInput(f"{place}: expected Lagrange points first, got monomial ones")
    return TrustedSetup(lagrange, g2, monomial, table_bytes)
