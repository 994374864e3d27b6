"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array import kernels, reductions
from metalcore.array.core import Array
from metalcore.array.linalg.spectra import svdvals
from metalcore.array.linalg.stacks import floating
from metalcore.array.linalg.vectors import matrices
from metalcore.array.manipulation import moveaxis, reshape
from metalcore.graph import dtypes, layout

__all__ = ["matrix_norm", "norm", "vector_norm"]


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
        result = ew.root_of_total(reductions.sum(_squares(array), **over))
    elif order == 1:
        result = reductions.sum(abs(array), **over)
    elif order == 0:
        result = reductions.sum(array != 0, **over)
    elif order == math.inf:
        result = _largest(abs(array), **over)
    elif order == -math.inf:
        result = reductions.min(abs(array), **over)
    else:
        result = ew.root_of_total(reductions.sum(abs(array) ** order, **over), order)
    return result.astype(dtypes.real_part(dtype), copy=False)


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
