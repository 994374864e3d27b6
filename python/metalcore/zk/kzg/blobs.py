"""Commitments to blobs, and proofs of their values: EIP-4844.

A blob is a polynomial's values at the 4,096th roots of unity, in the order of their reversed bits.
"""

from __future__ import annotations

import hashlib
import secrets

from metalcore.zk.curve import bls12_381
from metalcore.zk.field import FieldArray
from metalcore.zk.group import PointArray
from metalcore.zk.kzg.setup import TrustedSetup, device_of
from metalcore.zk.kzg.wire import (
    BLOB,
    Bytes,
    Items,
    Many,
    arguments,
    point_bytes,
    runs,
    scalar_bytes,
)

_FR = bls12_381.Fr
_CHALLENGE_PREFIX = b"FSBLOBVERIFY_V1_" + BLOB.to_bytes(16, "big")


class _Opening:
    """Polynomials, each at its own z, which may be one of the roots."""

    def __init__(self, values: FieldArray, z: FieldArray, setup: TrustedSetup) -> None:
        self._values, self._z, rows = values, z, len(z)
        self._roots = setup._roots.tile(rows)
        gaps = self._roots - z.repeat(BLOB)
        self._inverses = gaps.inverse()
        # 1 where z is the root, and else 0. There the barycentric formula gives 0.
        self._at_z = 1 - gaps * self._inverses
        factor = (1 - z**BLOB) * pow(BLOB, -1, _FR.modulus)
        elsewhere = (values * self._roots * self._inverses).sum(rows=rows) * factor
        self.y = elsewhere + (values * self._at_z).sum(rows=rows)

    def quotients(self) -> FieldArray:
        """The values of (p - y) / (x - z). At z it is what keeps the degree below 4,095."""
        values = (self._values - self.y.repeat(BLOB)) * self._inverses
        at_z = (values * self._roots).sum(rows=len(self._z)) * self._z ** (BLOB - 1)
        return values - self._at_z * at_z.repeat(BLOB)


def _challenges(blobs: Items, commitments: Items, setup: TrustedSetup) -> FieldArray:
    numbers = []
    for blob, commitment in zip(blobs.parts, commitments.parts, strict=True):
        digest = hashlib.sha256(_CHALLENGE_PREFIX)
        digest.update(blob)
        digest.update(commitment)
        numbers.append(int.from_bytes(digest.digest(), "big") % _FR.modulus)
    return _FR.array(numbers, setup.device)


def random_weights(count: int, setup: TrustedSetup) -> FieldArray:
    """For checking that many equations as one. A false one passes with a chance of 2^-128."""
    return _FR.array([1, *(1 + secrets.randbits(128) for _ in range(count - 1))], setup.device)


def _hold(
    commitments: PointArray, z: FieldArray, y: FieldArray, proofs: PointArray, setup: TrustedSetup
) -> bool:
    """Whether each commitment - y + z proof is the secret times the proof."""
    weights = random_weights(len(z), setup)
    scalars = weights.concatenate(weights * z, -(weights * y).sum())
    product = bls12_381.msm(scalars, commitments.concatenate(proofs, setup._generator))
    return setup._is_multiple(product, bls12_381.msm(weights, proofs), 1)


def _commit(operation: str, blobs: Many, setup: TrustedSetup) -> list[bytes]:
    device, results = device_of(operation, setup), []
    for (run,) in runs(*arguments(operation, blob=blobs)):
        values = run.scalars(device)
        results += point_bytes(setup._blob_bases.msm(values))
    return results


def _open(operation: str, blobs: Many, zs: Many, setup: TrustedSetup) -> list[tuple[bytes, bytes]]:
    device = device_of(operation, setup)
    results: list[tuple[bytes, bytes]] = []
    for run, z in runs(*arguments(operation, blob=blobs, z=zs)):
        opening = _Opening(run.scalars(device), z.scalars(device), setup)
        proofs = setup._blob_bases.msm(opening.quotients())
        results += zip(point_bytes(proofs), scalar_bytes(opening.y), strict=True)
    return results


def _prove(operation: str, blobs: Many, commitments: Many, setup: TrustedSetup) -> list[bytes]:
    device, results = device_of(operation, setup), []
    for run, claimed in runs(*arguments(operation, blob=blobs, commitment=commitments)):
        claimed.points(device)
        opening = _Opening(run.scalars(device), _challenges(run, claimed, setup), setup)
        results += point_bytes(setup._blob_bases.msm(opening.quotients()))
    return results


def _verify(
    operation: str, commitments: Many, zs: Many, ys: Many, proofs: Many, setup: TrustedSetup
) -> bool:
    device = device_of(operation, setup)
    claimed, z, y, shown = arguments(operation, commitment=commitments, z=zs, y=ys, proof=proofs)
    return not claimed or _hold(
        claimed.points(device), z.scalars(device), y.scalars(device), shown.points(device), setup
    )


def _verify_blobs(
    operation: str, blobs: Many, commitments: Many, proofs: Many, setup: TrustedSetup
) -> bool:
    device = device_of(operation, setup)
    given, claimed, shown = arguments(operation, blob=blobs, commitment=commitments, proof=proofs)
    z = y = _FR.zeros(0, device)
    for run, its_commitments in runs(given, claimed):
        challenges = _challenges(run, its_commitments, setup)
        z = z.concatenate(challenges)
        y = y.concatenate(_Opening(run.scalars(device), challenges, setup).y)
    return not given or _hold(claimed.points(device), z, y, shown.points(device), setup)


def blob_to_kzg_commitment(blob: Bytes, setup: TrustedSetup) -> bytes:
    """A blob's commitment, of 48 bytes."""
    return _commit("kzg.blob_to_kzg_commitment", blob, setup)[0]


def blob_to_kzg_commitment_batch(blobs: Many, setup: TrustedSetup) -> list[bytes]:
    """Each blob's commitment."""
    return _commit("kzg.blob_to_kzg_commitment_batch", blobs, setup)


def compute_kzg_proof(blob: Bytes, z: Bytes, setup: TrustedSetup) -> tuple[bytes, bytes]:
    """A proof, and the value y at `z` that it proves."""
    return _open("kzg.compute_kzg_proof", blob, z, setup)[0]


def compute_kzg_proof_batch(
    blobs: Many, zs: Many, setup: TrustedSetup
) -> list[tuple[bytes, bytes]]:
    """A proof and a y for each blob, at its own z."""
    return _open("kzg.compute_kzg_proof_batch", blobs, zs, setup)


def compute_blob_kzg_proof(blob: Bytes, commitment: Bytes, setup: TrustedSetup) -> bytes:
    """The proof that a commitment is this blob's. It does not check that it is."""
    return _prove("kzg.compute_blob_kzg_proof", blob, commitment, setup)[0]


def compute_blob_kzg_proof_batch(
    blobs: Many, commitments: Many, setup: TrustedSetup
) -> list[bytes]:
    """Each blob's proof."""
    return _prove("kzg.compute_blob_kzg_proof_batch", blobs, commitments, setup)


def verify_kzg_proof(
    commitment: Bytes, z: Bytes, y: Bytes, proof: Bytes, setup: TrustedSetup
) -> bool:
    """Whether the proof shows that the committed polynomial is `y` at `z`."""
    return _verify("kzg.verify_kzg_proof", commitment, z, y, proof, setup)


def verify_kzg_proof_batch(
    commitments: Many, zs: Many, ys: Many, proofs: Many, setup: TrustedSetup
) -> bool:
    """Whether all the proofs hold."""
    return _verify("kzg.verify_kzg_proof_batch", commitments, zs, ys, proofs, setup)


def verify_blob_kzg_proof(
    blob: Bytes, commitment: Bytes, proof: Bytes, setup: TrustedSetup
) -> bool:
    """Whether the proof shows that the commitment is this blob's."""
    return _verify_blobs("kzg.verify_blob_kzg_proof", blob, commitment, proof, setup)


def verify_blob_kzg_proof_batch(
    blobs: Many, commitments: Many, proofs: Many, setup: TrustedSetup
) -> bool:
    """Whether all the proofs hold."""
    return _verify_blobs("kzg.verify_blob_kzg_proof_batch", blobs, commitments, proofs, setup)
