"""Makes Groth16 proofs.

With the witness w, the quotient's values h, and the blinding r and s:

    A = alpha + sum of w A + r delta
    B = beta + sum of w B2 + s delta
    C = sum of w C + sum of h H + s A + r (beta + sum of w B1)

The sum over B1 leaves out s delta, which the usual term - r s delta would cancel.
"""

from __future__ import annotations

import contextvars
import itertools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore.runtime import Buffer, Device, checks
from metalcore.zk import secrecy
from metalcore.zk.bases import FixedBases
from metalcore.zk.curve import Curve
from metalcore.zk.elements import resolve, upload
from metalcore.zk.field import Field, FieldArray
from metalcore.zk.groth16 import snarkjs, wtns, zkey
from metalcore.zk.groth16.sections import Source, opened
from metalcore.zk.groth16.verifier import VerifyingKey, verify
from metalcore.zk.group import PointArray

__all__ = ["Progress", "ProvingKey", "prove"]

Progress = Callable[[str, float], None]
"""Hears what is being done, and how much of it is done, from 0 to 1."""


class _Sum(NamedTuple):
    """The points of one sum, less those at infinity, and where each one's scalar is."""

    bases: FixedBases
    places: Buffer

    def __call__(self, scalars: FieldArray) -> PointArray:
        return self.bases.msm(scalars._gather(self.places))


def _finite(points: PointArray, places: NDArray[np.uint32]) -> tuple[PointArray, Buffer]:
    finite = points.kind._is_finite(points)
    if not finite.all():
        kept = np.flatnonzero(finite) if finite.any() else np.zeros(1, np.intp)
        points, places = points.take(kept), places[kept]
    return points, upload(points.device, places)


def _root_exponent(field: Field, order: int) -> int:
    """The power of the field's root of this order that snarkjs uses.

    snarkjs takes its roots from the least non-residue, which need not be the least generator.
    """
    p = field.modulus
    non_residue = next(n for n in itertools.count(2) if pow(n, p // 2, p) != 1)
    ours, theirs, exponent = field.root_of_unity(order), pow(non_residue, p // order, p), 0
    for bit in range(order.bit_length() - 1):
        if pow(theirs * pow(ours, -exponent, p), order >> bit + 1, p) != 1:
            exponent += 1 << bit
    return exponent


def _orders(field: Field, domain: int) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """The constraint at each of our roots, and our odd root for each point of H."""
    # snarkjs's i-th root is our (k i)-th. The products may wrap, as the masks are shorter.
    k, i = _root_exponent(field, 2 * domain), np.arange(domain, dtype=np.uint32)
    rows, odd = i * pow(k, -1, 2 * domain), (2 * i + 1) * k >> 1
    return (rows & domain - 1).astype(np.uint32), (odd & domain - 1).astype(np.uint32)


def _read_sums(
    file: zkey.KeyFile, header: dict[str, PointArray], quotient_order: NDArray[np.uint32]
) -> dict[str, tuple[PointArray, Buffer]]:
    """Each sum's points, and the places of their scalars among w, r, s and h."""
    w = np.arange(file.variables, dtype=np.uint32)
    one, r, s = np.array([[0], [len(w)], [len(w) + 1]], np.uint32)
    terms = {
        "A": {"A": w, "alpha1": one, "delta1": r},
        "B1": {"B1": w, "beta1": one},
        "B2": {"B2": w, "beta2": one, "delta2": s},
        "C": {"C": w[file.public + 1 :], "H": len(w) + 2 + quotient_order},
    }
    sums = {}
    for name, parts in terms.items():
        first, *rest = (header[part] if part in header else file.points(part) for part in parts)
        sums[name] = _finite(first.concatenate(*rest), np.concatenate([*parts.values()]))
    return sums


class ProvingKey:
    """A `.zkey` that has been read and checked, and stays on the device for many proofs.

    `table_bytes` is memory that multiples of the key's points may take, as in `FixedBases`.
    """

    def __init__(
        self,
        key: Source,
        device: Device | str | None = None,
        *,
        table_bytes: int = 0,
        progress: Progress | None = None,
    ) -> None:
        table_bytes = checks.count("groth16.ProvingKey", "table_bytes", table_bytes)
        self.device: Device = resolve(device)
        with opened("key", key, b"zkey", zkey.SECTIONS) as container:
            done = 0

            def advance(nbytes: int) -> None:
                nonlocal done
                done += nbytes
                if progress:
                    progress("reading the key", done / container.size)

            file = zkey.KeyFile(container, self.device, advance)
            self.curve: Curve = file.curve
            self.variable_count: int = file.variables
            """How many values a witness has, the leading 1 included."""
            self.public_count: int = file.public
            """How many of them a proof makes public."""
            self.domain_size: int = file.domain
            """The constraints, rounded up to a power of two."""
            header = file.header_points()
            self.verifying_key: VerifyingKey = VerifyingKey(
                snarkjs.key_json(self.curve, header, file.points("IC")), self.device
            )
            """For `verify` and `verify_batch`."""
            self._matrix = file.matrix()
            rows, quotient_order = _orders(self.curve.Fr, self.domain_size)
            self._rows = upload(self.device, 2 * rows), upload(self.device, 2 * rows + 1)
            sums = _read_sums(file, header, quotient_order)
            advance(container.size - done)
        size = sum(points.buffer.nbytes for points, _ in sums.values())
        self._sums = {}
        for name in list(sums):
            points, places = sums.pop(name)
            share = table_bytes * points.buffer.nbytes // size
            self._sums[name] = _Sum(FixedBases(points, share), places)
        self.table_bytes: int = sum(part.bases.table_bytes for part in self._sums.values())
        """What the multiples take."""

    def __repr__(self) -> str:
        return (
            f"<ProvingKey on {self.curve.name} for {self.variable_count} variables, "
            f"on {self.device.name}>"
        )


def _blinding(field: Field, device: Device) -> FieldArray:
    """Two uniform elements, from the operating system."""
    memory = secrecy.empty(device, 2 * field.itemsize, "shared")
    top = np.uint8(0xFF >> -field.modulus.bit_length() % 8)
    for row in memory.numpy(np.uint8, (2, field.itemsize)):
        while True:
            row[:] = np.frombuffer(os.urandom(field.itemsize), np.uint8)
            row[-1] &= top
            if int.from_bytes(row.data, "little") < field.modulus:
                break
    return FieldArray(field, memory)


def _quotient(key: ProvingKey, witness: FieldArray) -> FieldArray:
    """A B - C at the odd roots of twice the domain's order. H has the vanishing polynomial in it."""
    field, products = key.curve.Fr, key._matrix @ witness
    a, b = (products._gather(rows) for rows in key._rows)
    del products
    odd = field.root_of_unity(2 * key.domain_size)
    a, b, c = (field.ntt(field.intt(values), odd) for values in (a, b, a * b))
    return a * b - c


def _prove(
    key: ProvingKey, witness: FieldArray, report: Callable[[float], None]
) -> tuple[dict[str, Any], list[str]]:
    blinding = _blinding(key.curve.Fr, key.device)
    scalars = witness.concatenate(blinding, _quotient(key, witness))
    sums, done = {}, 0
    sizes = {name: part.bases.points.buffer.nbytes for name, part in key._sums.items()}
    for name, part in key._sums.items():
        report(0.1 + 0.9 * done / sum(sizes.values()))
        sums[name] = part(scalars)
        done += sizes[name]
    c = (sums["B1"].concatenate(sums["A"]) * blinding).concatenate(sums["C"]).sum()
    public = witness[1 : 1 + key.public_count].tolist()
    return snarkjs.proof_json(key.curve, sums["A"], sums["B2"], c), [*map(str, public)]


def prove(
    key: ProvingKey | Source,
    witness: Source,
    device: Device | str | None = None,
    *,
    progress: Progress | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """A proof and its public inputs as snarkjs's JSON, from a `.zkey` and a `.wtns`.

    Each file is a path or its bytes. The proof has been verified: a witness that does not satisfy
    the circuit raises `ValueError`. Device memory that held anything of the witness is wiped.
    """
    with opened("witness", witness, b"wtns", wtns.SECTIONS) as file:
        if not isinstance(key, ProvingKey):
            # A wrong witness should not cost the reading of a large key.
            with opened("key", key, b"zkey", zkey.SECTIONS) as container:
                layout = zkey.KeyFile(container, resolve(device), lambda nbytes: None)
                wtns.values_of(file, layout.curve, layout.variables)
            key = ProvingKey(key, device, progress=progress)
        elif device is not None and resolve(device) is not key.device:
            raise ValueError(f"groth16: expected the key's device, {key.device!r}, got {device!r}")
        curve, home = key.curve, key.device
        section = wtns.values_of(file, curve, key.variable_count)
        outside = contextvars.copy_context()  # What `progress` computes is not to be wiped.

        def report(fraction: float) -> None:
            if progress:
                home.synchronize()
                outside.run(progress, "proving", fraction)

        report(0)
        with secrecy.wiping(home):
            proof, public = _prove(key, wtns.read_values(section, curve, home), report)
    try:
        holds = verify(key.verifying_key, proof, public)
    except ValueError:
        raise ValueError(
            "groth16: key: expected points in the subgroup of prime order, got some outside it"
        ) from None
    if not holds:
        raise ValueError(
            f"{file.place}: expected a witness that satisfies the key's circuit, got one that does "
            "not. It may be for another circuit, or the key may be damaged."
        )
    report(1)
    return proof, public
