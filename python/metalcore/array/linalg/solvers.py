"""Square systems, determinants, and the Cholesky and QR factors. All run on the device."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from metalcore import _core
from metalcore.array import elementwise as ew
from metalcore.array.conversion import operands
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import asarray, eye, ones, triu, zeros
from metalcore.array.joining import concat
from metalcore.array.linalg import blocked
from metalcore.array.linalg.blocked import adjoint
from metalcore.array.linalg.panels import solved_whole
from metalcore.array.linalg.stacks import Stack, checked, constant, floating
from metalcore.array.linalg.vectors import diagonal, matrices
from metalcore.array.manipulation import broadcast_to, moveaxis
from metalcore.graph import dtypes
from metalcore.graph.layout import axes_of, common_shape
from metalcore.graph.memo import memoized


class SlogdetResult(NamedTuple):
    """From `slogdet`."""

    sign: Array
    logabsdet: Array


class QRResult(NamedTuple):
    """From `qr`."""

    Q: Array
    R: Array


def identity_like(x: Array) -> Array:
    return broadcast_to(eye(x.shape[-1], dtype=x.dtype, device=x.device), x.shape)


def _regular(name: str, x: Array, singular: Array) -> Array:
    return checked(x, singular, f"{name}: expected a matrix with an inverse, got a singular one")


def _system(name: str, a: Any, b: Any) -> tuple[Array, Stack, bool]:
    """The matrices and the right sides as stacks of one length, and whether `b` is a vector."""
    left, right = operands(name, a, b)
    left, vector = matrices(name, left, square=True), right.ndim == 1
    sides = right[:, None] if vector else right
    if sides.ndim < 2 or sides.shape[-2] != left.shape[-1]:
        raise ValueError(f"{name}: expected right sides for shape {left.shape}, got {right.shape}")
    dtype = dtypes.result_type(floating(left)[1], floating(sides)[1])
    batch = common_shape(name, left.shape[:-2], sides.shape[:-2])
    first, second = (
        Stack.of(name, broadcast_to(x.astype(dtype, copy=False), (*batch, *x.shape[-2:])))
        for x in (left, sides)
    )
    return first.matrices, second, vector


@memoized
def _solution(name: str, a: Any, b: Any) -> tuple[Array, Array]:
    """With whether any matrix is singular."""
    left, sides, vector = _system(name, a, b)
    x = sides.matrices
    if not x.size:
        x, pivots = x.copy(), x
    elif not any(map(_core.is_differentiated, (left, x))) and (whole := solved_whole(left, x)):
        x, pivots = whole
    else:
        both, order, _ = blocked.lu(left)
        x = blocked.solve_triangular(both, blocked.rows_at(x, order), False, True)
        x, pivots = blocked.solve_triangular(both, x, True), diagonal(both)
    return sides.result(x[..., 0] if vector else x), (pivots == 0).any()


def solve(a: Any, b: Any, /) -> Array:
    """The `x` of `a @ x = b`, by LU with partial pivoting. It waits, to refuse a singular `a`."""
    return _regular("solve", *_solution("solve", a, b))


def solve_triangular(
    a: Any, b: Any, /, *, lower: bool = False, unit_diagonal: bool = False
) -> Array:
    """As `solve`, with the upper triangle of `a`, or the lower."""
    left, sides, vector = _system("solve_triangular", a, b)
    x = sides.matrices.copy()
    if x.size:
        x = blocked.solve_triangular(left, x, not lower, bool(unit_diagonal))
    result = sides.result(x[..., 0] if vector else x)
    if unit_diagonal or not x.size:
        return result
    return _regular("solve_triangular", result, (diagonal(left) == 0).any())


def inv(x: Any, /) -> Array:
    """Each matrix's inverse. It waits, to refuse a singular one."""
    a = matrices("inv", x, square=True)
    return _regular("inv", *_solution("inv", a, identity_like(a)))


def _pivots(name: str, x: Any) -> tuple[Stack, Array, Array]:
    """The stack, the diagonal of each U, and the sign of each permutation."""
    stack = Stack.of(name, x, square=True)
    a = stack.matrices
    if not a.size:
        return stack, diagonal(a), ones(len(a), a.dtype, device=a.device)
    both, _, sign = blocked.lu(a)
    return stack, diagonal(both), sign


def slogdet(x: Any, /) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its size."""
    stack, pivots, sign = _pivots("slogdet", x)
    logarithm = ew.log(ew.abs(pivots)).sum(-1)
    return SlogdetResult(stack.result(sign * ew.sign(pivots).prod(-1)), stack.result(logarithm))


def det(x: Any, /) -> Array:
    """Each matrix's determinant."""
    stack, pivots, sign = _pivots("det", x)
    # By logarithms, since a product of some of the pivots may overflow where that of all does not.
    size = ew.exp(ew.log(ew.abs(pivots)).sum(-1))
    return stack.result(sign * ew.sign(pivots).prod(-1) * size + 0.0)


def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The lower `L` of `L @ L.conj().mT`, from the lower triangle; or the upper, from the upper.

    It waits, to refuse a matrix that is not positive definite.
    """
    stack = Stack.of("cholesky", x, square=True)
    a = stack.matrices
    if not a.size:
        return stack.result(a.copy())
    factor = blocked.cholesky(a.mT).mT if upper else blocked.cholesky(a)
    result = stack.result(factor)
    message = "cholesky: expected a positive definite matrix, got one that is not"
    return checked(result, ew.isnan(diagonal(result)).any(), message)


def _followed_qr(a: Array) -> tuple[Array, Array]:
    """The same factors, from steps that have derivatives. It needs independent columns."""
    k = min(a.shape[1:])
    rough = triu(blocked.householder(constant(a[:, :, :k]))[0][:, :k])
    nearly = blocked.solve_triangular(rough.mT, a[:, :, :k].mT, False).mT
    lower = blocked.cholesky(adjoint(nearly) @ nearly)
    q = adjoint(blocked.solve_triangular(lower, adjoint(nearly), False))
    return q, concat([adjoint(lower) @ rough, adjoint(q) @ a[:, :, k:]], 2)


def qr_of(a: Array, complete: bool = False) -> tuple[Array, Array]:
    """Of a stack."""
    batch, m, n = a.shape
    k = m if complete else min(m, n)
    if not a.size:
        q = broadcast_to(eye(m, k, dtype=a.dtype, device=a.device), (batch, m, k))
        return q.copy(), zeros((batch, k, n), a.dtype, device=a.device)
    return _followed_qr(a) if _core.is_differentiated(a) and k <= n else blocked.qr(a, complete)


def qr(x: Any, /, mode: str = "reduced") -> Any:
    """Orthonormal columns and an upper triangle, by Householder's reflections.

    `mode` is "reduced", "complete", "r", or "raw" for the reflections as LAPACK gives them.
    """
    stack = Stack.of("qr", x)
    a = stack.matrices
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"qr: expected mode 'reduced', 'complete', 'r' or 'raw', got {mode!r}")
    if mode == "raw":
        packed, tau = blocked.householder(a) if a.size else (a.copy(), diagonal(a).copy())
        return stack.result(packed.mT), stack.result(tau)
    q, r = qr_of(a, mode == "complete")
    return stack.result(r) if mode == "r" else QRResult(stack.result(q), stack.result(r))


def matrix_power(x: Any, n: int, /) -> Array:
    """Each matrix to an integer power, by repeated squaring."""
    square, left = matrices("matrix_power", x, square=True), operator.index(n)
    if left in (0, 1):
        return (square if left else identity_like(square)).copy()
    if left < 0:
        square, left = inv(square), -left
    while left % 2 == 0:
        square, left = square @ square, left // 2
    result = square
    while left := left // 2:
        square = square @ square
        if left % 2:
            result = result @ square
    return result


def tensorinv(a: Any, ind: int = 2) -> Array:
    """The inverse under `tensordot` over the first `ind` axes."""
    x = asarray(a)
    if ind < 1:
        raise ValueError(f"tensorinv: expected ind of at least 1, got {ind}")
    square = x.reshape(-1, x[(0,) * ind].size)
    return inv(square).reshape(x.shape[ind:] + x.shape[:ind])


def tensorsolve(a: Any, b: Any, axes: Any = None) -> Array:
    """The `x` of `tensordot(a, x, x.ndim) = b`, after moving `axes` of `a` to the end."""
    left, right = operands("tensorsolve", a, b)
    moved = () if axes is None else axes_of("tensorsolve", axes, left.ndim)
    left = moveaxis(left, moved, range(left.ndim - len(moved), left.ndim))
    if left.size != right.size**2:
        raise LinAlgError(
            f"tensorsolve: expected a square system, got {left.shape} and {right.shape}"
        )
    x = solve(left.reshape(right.size, right.size), right.reshape(-1))
    return as_scalar(x.reshape(left.shape[right.ndim :]), False)


def multi_dot(arrays: Any) -> Array:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors."""
    chain = operands("multi_dot", *arrays)
    if len(chain) < 2:
        raise ValueError(f"multi_dot: expected at least two arrays, got {len(chain)}")
    if any(x.ndim != 2 for x in chain[1:-1]) or {chain[0].ndim, chain[-1].ndim} - {1, 2}:
        raise LinAlgError(f"multi_dot: expected matrices, got shapes {[x.shape for x in chain]}")
    first, last = (*chain[0].shape[:-1], 1)[0], (*chain[-1].shape[1:], 1)[0]
    sizes = [first, *(x.shape[0] for x in chain[1:]), last]
    best = {(i, i + 1): (0, i) for i in range(len(chain))}
    for span in range(2, len(sizes)):
        for i, j in enumerate(range(span, len(sizes))):
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )

    def product(i: int, j: int) -> Array:
        cut = best[i, j][1]
        return chain[i] if j == i + 1 else product(i, cut) @ product(cut, j)

    return product(0, len(chain))
