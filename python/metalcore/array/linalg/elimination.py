"""Powers of square matrices, and the inverse that negative ones need."""

from __future__ import annotations

import operator
from typing import Any

from numpy.linalg import LinAlgError

from metalcore.array import elementwise as ew
from metalcore.array import reductions
from metalcore.array.core import Array
from metalcore.array.creation import arange, eye, zeros
from metalcore.array.indexing import take_along_axis
from metalcore.array.joining import concat
from metalcore.array.linalg.norms import floating
from metalcore.array.linalg.products import matmul
from metalcore.array.linalg.vectors import matrices
from metalcore.array.manipulation import broadcast_to

__all__ = ["inv", "matrix_power"]


def _identity_like(x: Array) -> Array:
    return broadcast_to(eye(x.shape[-1], dtype=x.dtype, device=x.device), x.shape)


def inv(x: Any, /) -> Array:
    """Each matrix's inverse, by Gauss-Jordan elimination with partial pivoting.

    It waits for the device, and suits matrices of up to a few hundred rows.
    """
    array, dtype = floating(matrices("inv", x, square=True))
    size = array.shape[-1]
    table = concat([array, _identity_like(array)], axis=-1)
    rows = arange(size, device=array.device)[:, None]
    singular = zeros((), dtype=bool, device=array.device)
    for k in range(size):
        chosen = k + reductions.argmax(abs(table[..., k:, k : k + 1]), axis=-2, keepdims=True)
        pivots = take_along_axis(table, chosen, axis=-2)
        singular = singular | reductions.any(pivots[..., k] == 0)
        unit = pivots / pivots[..., k : k + 1]
        table = ew.where(rows == chosen, table[..., k : k + 1, :], table)
        table = ew.where(rows == k, unit, table - table[..., k : k + 1] * unit)
    if singular:
        raise LinAlgError("inv: expected a matrix with an inverse, got a singular one")
    return table[..., size:].astype(dtype)


def matrix_power(x: Any, n: int, /) -> Array:
    """Each matrix to an integer power, by repeated squaring."""
    square, left = matrices("matrix_power", x, square=True), operator.index(n)
    if left in (0, 1):
        return (square if left else _identity_like(square)).copy()
    if left < 0:
        square, left = inv(square), -left
    while left % 2 == 0:
        square, left = matmul(square, square), left // 2
    result = square
    while left := left // 2:
        square = matmul(square, square)
        if left % 2:
            result = matmul(result, square)
    return result
