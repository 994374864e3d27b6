"""Norms of vectors and matrices, and the singular values that three of them need."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from metalcore.array import elementwise as ew
from metalcore.array import kernels, reductions
from metalcore.array.core import Array
from metalcore.array.creation import asarray, zeros
from metalcore.array.joining import concat
from metalcore.array.linalg.products import conjugate
from metalcore.array.linalg.vectors import matrices
from metalcore.array.manipulation import moveaxis, reshape
from metalcore.array.sorting import sort
from metalcore.graph import dtypes, layout
from metalcore.graph.dtypes import DType

__all__ = ["matrix_norm", "norm", "svdvals", "vector_norm"]

_MOST_SWEEPS = 60


def floating(x: Array) -> tuple[Array, DType]:
    """`x` in a dtype to work in, and the dtype of results. Integers become float64, as in NumPy."""
    dtype = x.dtype if dtypes.kind_of(x.dtype) in "fc" else dtypes.float64
    return x.astype(dtypes.float32 if dtype.itemsize == 2 else dtype, copy=False), dtype


def _squares(x: Array) -> Array:
    if dtypes.kind_of(x.dtype) != "c":
        return x * x
    return ew.real(x) * ew.real(x) + ew.imag(x) * ew.imag(x)


def _largest(sizes: Array, axis: Any, keepdims: bool = False) -> Array:
    reduce = reductions.max if sizes.size else reductions.sum
    return reduce(sizes, axis=axis, keepdims=keepdims)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """The `ord`-norm over these axes, or over all. Order 0 counts what is not zero."""
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: expected a number for ord, got {ord!r}")
    array, dtype = floating(kernels.operands("vector_norm", x)[0])
    over: Any = {"axis": layout.axes_of("vector_norm", axis, array.ndim), "keepdims": keepdims}
    order = 2.0 if ord is None else float(ord)
    if order == 2:
        result = ew.sqrt(reductions.sum(_squares(array), **over))
    elif order == 1:
        result = reductions.sum(abs(array), **over)
    elif order == 0:
        result = reductions.sum(array != 0, **over)
    elif order == math.inf:
        result = _largest(abs(array), **over)
    elif order == -math.inf:
        result = reductions.min(abs(array), **over)
    else:
        result = reductions.sum(abs(array) ** order, **over) ** (1 / order)
    return result.astype(dtypes.real_part(dtype), copy=False)


def _rotate(top: Array, bottom: Array) -> tuple[Array, Array, Array]:
    """Makes each pair of rows orthogonal. Also gives the cosines of their angles before."""
    first, second, shared = (
        reductions.sum(terms, axis=-1, keepdims=True)
        for terms in (_squares(top), _squares(bottom), conjugate(top) * bottom)
    )
    size = abs(shared)
    # Rows at the level of rounding errors, in a matrix scaled to 1, are left alone.
    negligible = (size == 0) | (ew.minimum(first, second) < dtypes.finfo(top).eps ** 3)
    ratio = (second - first) / (2 * size)
    tangent = ew.where(negligible, 0, 1 / (ratio + ew.copysign(ew.hypot(ratio, 1), ratio)))
    cosine = 1 / ew.hypot(tangent, 1)
    turned = bottom * ew.where(negligible, 1, conjugate(shared) / size)
    overlap = ew.where(negligible, 0, size / ew.sqrt(first) / ew.sqrt(second))
    return cosine * (top - tangent * turned), cosine * (tangent * top + turned), overlap


def svdvals(x: Any, /) -> Array:
    """Each matrix's singular values, largest first, by one-sided Jacobi rotations.

    It waits for the device after each sweep, and suits matrices of up to a few hundred rows.
    """
    rows, dtype = floating(matrices("svdvals", x))
    rows = rows.mT if rows.shape[-2] > rows.shape[-1] else rows
    *batch, count, length = rows.shape
    if not rows.size:
        return zeros((*batch, count), dtype=dtypes.real_part(dtype), device=rows.device)
    scale = reductions.max(abs(rows), axis=(-2, -1), keepdims=True)
    scale = ew.where(scale == 0, 1, scale)
    padding = zeros((*batch, count % 2, length), dtype=rows.dtype, device=rows.device)
    rows = concat([rows / scale, padding], axis=-2)

    # A round-robin tournament: the first row stays, and the others move round one place.
    half = rows.shape[-2] // 2
    ring = np.r_[1:half, 2 * half - 1 : half - 1 : -1]
    order = np.arange(2 * half)
    order[ring] = np.roll(ring, 1)
    moves = asarray(order, device=rows.device)
    tolerance = math.sqrt(dtypes.finfo(rows).eps) / 16
    for _ in range(_MOST_SWEEPS):
        worst = zeros((), dtype=scale.dtype, device=rows.device)
        for _ in ring:
            top, bottom, overlap = _rotate(rows[..., :half, :], rows[..., half:, :])
            rows = concat([top, bottom], axis=-2)[..., moves, :]
            worst = ew.maximum(worst, reductions.max(overlap))
        if math.isnan(float(worst)):
            break
        if float(worst) < tolerance:
            sizes = ew.sqrt(reductions.sum(_squares(rows), axis=-1)) * scale[..., 0]
            values = sort(sizes, axis=-1, descending=True)[..., :count]
            return values.astype(dtypes.real_part(dtype))
    raise LinAlgError("svdvals: expected finite values, got a matrix that does not converge")


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """Each matrix's norm: "fro", "nuc", or 1, 2 or infinity with either sign."""
    array, dtype = floating(matrices("matrix_norm", x))
    if ord in (None, "fro", "f"):
        result = vector_norm(array, axis=(-2, -1))
    elif ord == "nuc":
        result = reductions.sum(svdvals(array), axis=-1)
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        along = -2 if abs(ord) == 1 else -1
        sizes = svdvals(array) if abs(ord) == 2 else reductions.sum(abs(array), axis=along)
        result = _largest(sizes, -1) if ord > 0 else reductions.min(sizes, axis=-1)
    else:
        raise ValueError(
            f"matrix_norm: expected 'fro', 'nuc', or 1, 2 or inf with either sign, got {ord!r}"
        )
    result = result.astype(dtypes.real_part(dtype), copy=False)
    return result[..., None, None] if keepdims else result


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """NumPy's `norm`: of vectors along one axis, or of matrices over two."""
    (array,) = kernels.operands("norm", x)
    axes = layout.axes_of("norm", axis, array.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: expected one axis or two, got {axes} of shape {array.shape}")
    result = matrix_norm(moveaxis(array, axes, (-2, -1)), ord=ord)
    kept = tuple(1 if i in axes else size for i, size in enumerate(array.shape))
    return reshape(result, kept) if keepdims else result
