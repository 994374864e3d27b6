"""The proofs of all of a blob's cells at once, by the method of Feist and Khovratovich.

Let c[a, b] be the coefficient of x^(64 a + b), and S[t, b] the setup's power 64 t + b. The proof
for the cell where x^64 = v is the sum over d from 1 to 63 of v^(d - 1) H[d], where H[d] is the sum
over t and b of c[t + d, b] S[t, b]. That is a correlation in t, which transforms turn into products.
"""

import numpy as np

from metalcore.zk.bases import FixedBases
from metalcore.zk.curve import bls12_381
from metalcore.zk.field import FieldArray
from metalcore.zk.group import PointArray
from metalcore.zk.kzg.wire import BLOB, CELL, CELLS

__all__ = ["REVERSED", "cell_proofs", "transformed_setup"]

_FR = bls12_381.Fr
_ROOT = _FR.root_of_unity(CELLS)
_INVERSE_ROOT = pow(_ROOT, -1, _FR.modulus)

REVERSED = np.array([int(f"{i:07b}"[::-1], 2) for i in range(CELLS)])
"""Each cell's number, with its bits reversed."""


def _transform(points: PointArray, root: int) -> PointArray:
    """From `[128, columns]`, each column's transform with its bits reversed, as `[columns, 128]`."""
    half = len(points) // 2
    interleaved = np.arange(2 * half).reshape(2, half).T.ravel()
    for level in range(CELLS.bit_length() - 1):
        low, high, distinct = points[:half], points[half:], CELLS >> level + 1
        differences = low - high
        if distinct > 1:
            twiddles = _FR.powers(pow(root, 2**level, _FR.modulus), distinct, points.device)
            differences *= twiddles.repeat(half // distinct)
        points = (low + high).concatenate(differences).take(interleaved)
    return points


def _infinities(like: PointArray, count: int) -> PointArray:
    return like.kind([None], like.device).tile(count)


def transformed_setup(monomial: PointArray, table_bytes: int) -> FixedBases:
    """The inverse transform of S over t, times 128, as `[frequency, b]`."""
    columns = _transform(monomial.concatenate(_infinities(monomial, BLOB)), _INVERSE_ROOT)
    order = REVERSED[:, None] + CELLS * np.arange(CELL)
    return FixedBases(columns.take(order.ravel()), table_bytes, CELL)


def cell_proofs(coefficients: FieldArray, setup: FixedBases) -> PointArray:
    """From `[blobs, 4096]` to `[blobs, 128]`."""
    blobs, steps = len(coefficients) // BLOB, BLOB // CELL
    scaled = coefficients * pow(CELLS, -1, _FR.modulus)
    order = np.full((blobs, CELL, CELLS), len(scaled), np.uint32)
    order[..., :steps] = np.arange(len(scaled)).reshape(blobs, steps, CELL).swapaxes(1, 2)
    padded = scaled.concatenate(_FR.zeros(1, scaled.device)).take(order.ravel())
    by_frequency = np.arange(len(padded), dtype=np.uint32).reshape(order.shape).swapaxes(1, 2)
    products = setup.msm(_FR.ntt(padded, rows=blobs * CELL).take(by_frequency.ravel()))

    by_blob = np.arange(len(products)).reshape(blobs, CELLS).T
    h = _transform(products.take(by_blob.ravel()), _INVERSE_ROOT)
    h = h.take(by_blob[REVERSED[1:steps]].ravel())
    return _transform(h.concatenate(_infinities(h, len(products) - len(h))), _ROOT)
