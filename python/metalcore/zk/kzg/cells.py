"""The cells of a blob that is extended to twice its size, and their proofs: EIP-7594."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from metalcore.zk import integers
from metalcore.zk.curve import bls12_381
from metalcore.zk.field import FieldArray
from metalcore.zk.kzg import fk20
from metalcore.zk.kzg.blobs import random_weights
from metalcore.zk.kzg.setup import TrustedSetup, device_of
from metalcore.zk.kzg.wire import (
    BLOB,
    CELL,
    CELLS,
    Bytes,
    InvalidInput,
    Many,
    arguments,
    point_bytes,
    runs,
    scalar_bytes,
)

_FR = bls12_381.Fr
_ROOT = _FR.root_of_unity(2 * BLOB)


def _extend(values: FieldArray) -> tuple[FieldArray, list[list[bytes]]]:
    """The blobs' coefficients, and their cells. The first half of a blob's cells is the blob."""
    rows, half = len(values) // BLOB, CELLS // 2
    coefficients = _FR.intt(values.bit_reversed(rows=rows), rows=rows)
    extension = _FR.ntt(coefficients, _ROOT, rows=rows).bit_reversed(rows=rows)
    old, new = scalar_bytes(values, CELL), scalar_bytes(extension, CELL)
    return coefficients, [old[i : i + half] + new[i : i + half] for i in range(0, len(old), half)]


def _cells_and_proofs(
    operation: str, blobs: Many, setup: TrustedSetup
) -> list[tuple[list[bytes], list[bytes]]]:
    device, results = device_of(operation, setup), []
    for (run,) in runs(*arguments(operation, blob=blobs)):
        coefficients, cells = _extend(run.scalars(device))
        proofs = point_bytes(fk20.cell_proofs(coefficients, setup._cell_bases))
        results += [(own, proofs[i * CELLS : (i + 1) * CELLS]) for i, own in enumerate(cells)]
    return results


def compute_cells(blob: Bytes, setup: TrustedSetup) -> list[bytes]:
    """A blob's 128 cells, of 2,048 bytes each."""
    operation = "kzg.compute_cells"
    (given,) = arguments(operation, blob=blob)
    return _extend(given.scalars(device_of(operation, setup)))[1][0]


def compute_cells_and_kzg_proofs(
    blob: Bytes, setup: TrustedSetup
) -> tuple[list[bytes], list[bytes]]:
    """A blob's 128 cells, and a proof for each."""
    return _cells_and_proofs("kzg.compute_cells_and_kzg_proofs", blob, setup)[0]


def compute_cells_and_kzg_proofs_batch(
    blobs: Many, setup: TrustedSetup
) -> list[tuple[list[bytes], list[bytes]]]:
    """Each blob's cells and proofs."""
    return _cells_and_proofs("kzg.compute_cells_and_kzg_proofs_batch", blobs, setup)


def _cell_numbers(operation: str, indices: Iterable[int], count: int) -> list[int]:
    numbers = [
        integers.integer(f"{operation}: cell index {i}", index)
        for i, index in enumerate(integers.items(operation, indices, "cell indices"))
    ]
    if len(numbers) != count:
        raise InvalidInput(
            f"{operation}: expected an index for each cell, got {len(numbers)} for {count}"
        )
    for i, number in enumerate(numbers):
        if not 0 <= number < CELLS:
            raise InvalidInput(
                f"{operation}: cell index {i}: expected from 0 to {CELLS - 1}, "
                f"got {integers.shown(number)}"
            )
    return numbers


def verify_cell_kzg_proof_batch(
    commitments: Many, cell_indices: Iterable[int], cells: Many, proofs: Many, setup: TrustedSetup
) -> bool:
    """Whether each proof shows that its cell is the one of that index in its commitment's blob."""
    operation = "kzg.verify_cell_kzg_proof_batch"
    device = device_of(operation, setup)
    given, claimed, shown = arguments(operation, cell=cells, commitment=commitments, proof=proofs)
    count = len(given)
    shifts = fk20.REVERSED[_cell_numbers(operation, cell_indices, count)]
    if not count:
        return True
    # A cell is the values at root^shift times the 64th roots. With I the polynomial through them,
    # commitment - I(secret) + root^(64 shift) proof must be secret^64 times the proof.
    powers, weights = _FR.powers(_ROOT, 2 * BLOB, device), random_weights(count, setup)
    shifted = _FR.intt(given.scalars(device).bit_reversed(rows=count), rows=count)
    by_power = shifted.take(np.arange(count * CELL).reshape(count, CELL).T.ravel())
    factors = powers.take(-np.outer(np.arange(CELL), shifts).ravel()) * weights.tile(CELL)
    interpolant = (by_power * factors).sum(rows=CELL)
    points = shown.points(device)
    product = bls12_381.msm(
        weights.concatenate(weights * powers.take(CELL * shifts), -interpolant),
        claimed.points(device).concatenate(points, setup._monomial[:CELL]),
    )
    return setup._is_multiple(product, bls12_381.msm(weights, points), CELL)
