"""LU, Cholesky, QR and triangular solves, by halving the columns until a kernel takes them.

Nearly all the work of a large matrix is then in products. Operands are stacks with three axes and
at least one element, and nothing here waits or checks.
"""

from __future__ import annotations

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.creation import arange, full, tril, triu
from metalcore.array.joining import concat, pad
from metalcore.array.linalg.panels import WIDEST, factored, substituted
from metalcore.array.linalg.products import conjugate
from metalcore.graph import dtypes
from metalcore.graph.memo import memoized


def adjoint(a: Array) -> Array:
    return conjugate(a).mT


def diagonal_mask(a: Array) -> Array:
    return arange(a.shape[-2], device=a.device)[:, None] == arange(a.shape[-1], device=a.device)


def rows_at(a: Array, order: Array) -> Array:
    """Each matrix with its rows in its own order."""
    return a[arange(len(a), device=a.device)[:, None], order]


def _half(n: int) -> int:
    return -(-n // (2 * WIDEST)) * WIDEST


def _from_quarters(nw: Array, ne: Array, sw: Array, se: Array) -> Array:
    return concat([concat([nw, ne], 2), concat([sw, se], 2)], 1)


@memoized
def solve_triangular(a: Array, b: Array, upper: bool, unit: bool = False) -> Array:
    """It reads one triangle of `a`."""
    if (n := a.shape[2]) <= WIDEST:
        return substituted(a, b, upper, unit)
    way = -1 if upper else 1
    first, second = (slice(_half(n)), slice(_half(n), n))[::way]
    known = solve_triangular(a[:, first, first], b[:, first], upper, unit)
    rest = b[:, second] - a[:, second, first] @ known
    return concat([known, solve_triangular(a[:, second, second], rest, upper, unit)][::way], 1)


@memoized
def lu(a: Array) -> tuple[Array, Array, Array]:
    """L and U in one matrix, the order of the rows of `a` that they make, and that order's sign."""
    _, m, n = a.shape
    if n <= WIDEST:
        made = factored("lu", a)
        return made[:, :m, :n], made[:, :m, n].real.astype(dtypes.int64), made[:, m, n].real
    h = _half(n)
    left, order, sign = lu(a[:, :, :h])
    right = rows_at(a[:, :, h:], order)
    top = solve_triangular(left[:, :h], right[:, :h], False, True)
    rest, later, its_sign = lu(right[:, h:] - left[:, h:] @ top)
    both = _from_quarters(left[:, :h], top, rows_at(left[:, h:], later), rest)
    return both, concat([order[:, :h], rows_at(order[:, h:], later)], 1), sign * its_sign


@memoized
def cholesky(a: Array) -> Array:
    """The first columns of L, from those of a lower triangle. NaN is on the diagonal of one that is
    not positive definite."""
    if (n := a.shape[2]) <= WIDEST:
        return factored("cholesky", a)
    h = _half(n)
    left = cholesky(a[:, :, :h])
    # Transposed, as the kernel takes and gives its matrices.
    right = cholesky((a.mT[:, h:, h:] - conjugate(left[:, h:n]) @ left[:, h:].mT).mT)
    return concat([left.mT, pad(right.mT, ((0, 0), (0, 0), (h, 0)))], 1).mT


@memoized
def reflected(packed: Array, tau: Array, b: Array, inverse: bool) -> Array:
    """Q times `b`, or its inverse times `b`, for the Q of `householder`."""
    starts = range(0, tau.shape[1], WIDEST)
    b = b.copy()
    for start in starts if inverse else reversed(starts):
        part = slice(start, min(start + WIDEST, tau.shape[1]))
        v, factors = packed[:, start:, part], tau[:, part, None]
        v = ew.where(diagonal_mask(v), 1, tril(v))
        # The block is I - V T V*, where T is the inverse of diag(1 / tau) + triu(V* V, 1).
        factors = conjugate(factors) if inverse else factors
        overlaps, projections = factors * (adjoint(v) @ v), factors * (adjoint(v) @ b[:, start:])
        b[:, start:] -= v @ substituted(overlaps, projections, not inverse, True)
    return b


@memoized
def householder(a: Array) -> tuple[Array, Array]:
    """R with the vectors of the reflections below it, and their factors, as LAPACK gives them."""
    _, m, n = a.shape
    if n <= min(m, WIDEST):
        made = factored("householder", a)
        return made[:, :m], made[:, m]
    h = m if n > m else _half(n)
    left, tau = householder(a[:, :, :h])
    right = reflected(left, tau, a[:, :, h:], True)
    if n > m:
        return concat([left, right], 2), tau
    rest, later = householder(right[:, h:])
    return _from_quarters(left[:, :h], right[:, :h], left[:, h:], rest), concat([tau, later], 1)


@memoized
def qr(a: Array, complete: bool) -> tuple[Array, Array]:
    batch, m, n = a.shape
    packed, tau = householder(a)
    k = m if complete else min(m, n)
    identity = arange(m, device=a.device)[:, None] == arange(k, device=a.device)
    start = full((batch, m, k), identity, a.dtype)
    return reflected(packed, tau, start, False), triu(packed[:, :k])
