"""Covariance, and the reductions that skip NaN."""

from __future__ import annotations

import math
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array import reductions
from metalcore.array.conversion import operand, operands
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import asarray
from metalcore.array.joining import concat
from metalcore.array.linalg.products import conjugate
from metalcore.array.manipulation import at_least, diagonal, squeeze
from metalcore.array.scan import cumprod, cumsum
from metalcore.graph import dtypes
from metalcore.graph.memo import memoized


def _filled(x: Array, value: float) -> Array:
    return ew.where(ew.isnan(x), value, x) if dtypes.kind_of(x.dtype) in "fc" else x


@memoized
def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The product of what is not NaN."""
    x = _filled(operand("nanprod", a, dtype=dtype), 1)
    return reductions.prod(x, axis, dtype, keepdims=keepdims)


@memoized
def nancumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    """Running sums in which NaN counts as 0."""
    return cumsum(_filled(operand("nancumsum", a, dtype=dtype), 0), axis, dtype)


@memoized
def nancumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    """Running products in which NaN counts as 1."""
    return cumprod(_filled(operand("nancumprod", a, dtype=dtype), 1), axis, dtype)


def _comparable(name: str, a: Any, axis: int | None, worst: float) -> Array:
    x = asarray(a)
    if x.size and dtypes.kind_of(x.dtype) in "fc" and ew.isnan(x).all(axis).any():
        raise ValueError(f"{name}: expected a number in each slice, got one that is all NaN")
    return _filled(x, worst)


def nanargmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The first place of the largest value that is not NaN. It waits, to see that there is one."""
    return reductions.argmax(_comparable("nanargmax", a, axis, -math.inf), axis, keepdims=keepdims)


def nanargmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The first place of the smallest value that is not NaN. It waits, to see that there is one."""
    return reductions.argmin(_comparable("nanargmin", a, axis, math.inf), axis, keepdims=keepdims)


@memoized
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    correction: float = 0,
    keepdims: bool = False,
) -> Array:
    """The variance of what is not NaN."""
    x = operand("nanvar", a, dtype=dtype)
    if dtypes.kind_of(x.dtype) not in "fc":
        return reductions.var(x, axis, dtype, ddof=ddof or correction, keepdims=keepdims)
    kind = x.dtype if dtype is None else dtypes.canonical(dtype)
    x = x.astype(dtypes.result_type(x, kind, dtypes.float32), copy=False)
    squares = ew.square(ew.abs(x - reductions.nanmean(x, axis, keepdims=True)))
    total = reductions.sum(ew.where(x == x, squares, 0), axis, keepdims=keepdims)
    count = reductions.count_nonzero(x == x, axis, keepdims=keepdims).astype(total.dtype)
    free = count - (ddof or correction)
    return as_scalar(ew.where(free > 0, total / free, math.nan).astype(dtypes.real_part(kind)))


def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    correction: float = 0,
    keepdims: bool = False,
) -> Array:
    """The square root of `nanvar`."""
    return ew.root_of_total(
        nanvar(a, axis, dtype, ddof=ddof, correction=correction, keepdims=keepdims)
    )


def _weights(what: str, weights: Array, count: int, dtype: dtypes.DType) -> Array:
    if weights.shape != (count,):
        raise ValueError(f"cov: expected {count} {what}, got shape {weights.shape}")
    if (weights < 0).any():
        raise ValueError(f"cov: expected no negative {what}, got {weights.min()}")
    if what == "fweights" and (weights != ew.floor(weights)).any():
        raise TypeError("cov: expected whole numbers for fweights, got fractions")
    return weights.astype(dtypes.real_part(dtype))


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Array:
    """The covariance matrix of the rows, or columns, of `m` and `y`; float64 by default."""
    *given, fweights, aweights = operands("cov", m, y, fweights, aweights, floats=dtypes.float64)
    parts = [part for part in given if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError(f"cov: expected vectors or matrices, got {[p.shape for p in parts]}")
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"cov: expected an integer for ddof, got {ddof}")
    kind = dtypes.result_type(*parts, dtypes.float64) if dtype is None else dtypes.canonical(dtype)
    x = concat(
        [at_least(p, 2) if rowvar or p.ndim < 2 else p.T for p in parts],
        dtype=kind,
        casting="unsafe",
    )
    lost, count = int(not bias) if ddof is None else ddof, x.shape[1]
    if fweights is None and aweights is None:
        x = x - x.mean(1, keepdims=True)
        return squeeze(x @ conjugate(x).T / float(max(count - lost, 0)))
    trust: Any = 1 if aweights is None else _weights("aweights", aweights, count, kind)
    weights = trust * (1 if fweights is None else _weights("fweights", fweights, count, kind))
    total = weights.sum()
    x = x - (x * weights).sum(1, keepdims=True) / total
    free = ew.maximum(total - lost * (weights * trust).sum() / total, 0)
    return squeeze(x @ conjugate(x * weights).T / free)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    """Pearson's correlation of each pair of variables, which are given as to `cov`."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = ew.sqrt(diagonal(c).real)
    c = c / deviations[:, None] / deviations
    if c.dtype.kind != "c":
        return ew.clip(c, -1, 1)
    return ew.clip(c.real, -1, 1) + 1j * ew.clip(c.imag, -1, 1)
