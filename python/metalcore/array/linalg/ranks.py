"""What follows from singular values: rank, condition, and least squares."""

from __future__ import annotations

import math
from typing import Any

from numpy.linalg import LinAlgError

from metalcore import _core
from metalcore.array import elementwise as ew
from metalcore.array.conversion import operand, operands
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import asarray
from metalcore.array.linalg import blocked
from metalcore.array.linalg.blocked import adjoint
from metalcore.array.linalg.norms import matrix_norm
from metalcore.array.linalg.solvers import identity_like, solve
from metalcore.array.linalg.spectra import hermitian_from, svd, svdvals
from metalcore.array.linalg.stacks import Stack, constant, floating
from metalcore.array.linalg.vectors import matrices
from metalcore.graph import dtypes

_UNSET: Any = object()


def _rounding(a: Array) -> float:
    """The share of the largest singular value that rounding errors may reach."""
    return max(a.shape[-2:]) * float(dtypes.finfo(floating(a)[1]).eps)


def _for_each(tolerance: Any, values: Array) -> Array:
    return operand("tolerance", tolerance, values).astype(values.dtype)[..., None]


def _reciprocals(values: Array, share: Any) -> Array:
    """Zero for those of at most that share of the largest."""
    kept = values > _for_each(share, values) * values[..., :1]
    return ew.where(kept, 1 / ew.where(kept, values, 1), 0)


def _followed_inverse(a: Array, u: Array, reciprocals: Array, vh: Array) -> Array:
    """The pseudo-inverse by a formula that holds for all nearby matrices of the same rank. Singular
    vectors only scale it, since those of equal values have no derivative."""
    a, u, vh = (floating(x)[0] for x in (a, constant(u), constant(vh)))
    scale = floating(constant(reciprocals))[0][..., None, :]
    left, right = u * scale, adjoint(vh) * scale

    def inverse_of(columns: Array) -> Array:
        """They are orthonormal, or zero."""
        gram = adjoint(columns) @ columns
        return solve(gram + identity_like(gram) * (scale == 0), adjoint(columns))

    columns = a @ right
    return adjoint(inverse_of(adjoint(a) @ left)) @ (adjoint(left) @ columns) @ inverse_of(columns)


def matrix_rank(x: Any, /, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    """How many singular values are over `tol`, or over `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: expected tol or rtol, got both")
    if (a := asarray(x)).ndim < 2:
        return a.any().astype(dtypes.int64)
    values: Array = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return (values > _for_each(tol, values)).sum(-1)
    share = _for_each(_rounding(a) if rtol is None else rtol, values)
    return (values > share * values[..., :1]).sum(-1)


def pinv(x: Any, /, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Array:
    """The pseudo-inverse, without singular values below `rcond`, or `rtol`, times the largest.

    The default is NumPy's 1e-15. `rtol=None` takes the level of rounding errors.
    """
    a = matrices("pinv", x)
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("pinv: expected rcond or rtol, got both")
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else _rounding(a) if rtol is None else rtol
    u, values, vh = svd(a, False, hermitian=hermitian)
    reciprocals = _reciprocals(values, rcond)
    if _core.is_differentiated(a) and a.size:
        a = hermitian_from("pinv", a, "L") if hermitian else a
        return _followed_inverse(a, u, reciprocals, vh).astype(u.dtype, copy=False)
    return adjoint(vh) @ (reciprocals[..., None] * adjoint(u))


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that minimises `|b - a @ x|`, the squared residuals, the rank, and the
    singular values. It waits for the rank."""
    left, right = operands("lstsq", a, b)
    if left.ndim != 2 or right.ndim not in (1, 2) or len(left) != len(right):
        raise LinAlgError(
            f"lstsq: expected (m, n), and (m,) or (m, k), got {left.shape} and {right.shape}"
        )
    dtype = dtypes.result_type(floating(left)[1], floating(right)[1])
    left, sides = (floating(x.astype(dtype, copy=False))[0] for x in (left, right))
    sides, (m, n) = sides[:, None] if right.ndim == 1 else sides, left.shape
    if rcond is None or rcond < 0:
        rcond = _rounding(left) if rcond is None else float(dtypes.finfo(left).eps) / 2
    u, values, vh = svd(left, False)
    reciprocals = _reciprocals(values, rcond)
    if _core.is_differentiated(left) and left.size:
        x = _followed_inverse(left, u, reciprocals, vh) @ sides
    else:
        x = adjoint(vh) @ (reciprocals[:, None] * (adjoint(u) @ sides))
    rank, real = (reciprocals > 0).sum(dtype=dtypes.int32), dtypes.real_part(dtype)
    # All the examples of `vmap` must give one shape.
    known = m > n and (_core.is_followed(rank) or rank == n)
    residuals = ew.square(ew.abs(sides - left @ x)).sum(0)[: None if known else 0]
    x = x[:, 0] if right.ndim == 1 else x
    return x.astype(dtype), residuals.astype(real), rank, values.astype(real)


def cond(x: Any, p: Any = None) -> Array:
    """Each matrix's norm times that of its inverse; infinity for a singular one."""
    stack = Stack.of("cond", x, square=p not in (None, 2, -2))
    a = stack.matrices
    if not math.prod(a.shape[1:]):
        raise LinAlgError(f"cond: expected matrices with elements, got shape {a.shape[1:]}")
    if p in (None, 2, -2):
        values = svdvals(a)
        ratio = values[:, -1] / values[:, 0] if p == -2 else values[:, 0] / values[:, -1]
    else:
        both, order, _ = blocked.lu(a)
        half = blocked.solve_triangular(both, blocked.rows_at(identity_like(a), order), False, True)
        ratio = matrix_norm(a, ord=p) * matrix_norm(
            blocked.solve_triangular(both, half, True), ord=p
        )
    singular = ew.isnan(ratio) & ~ew.isnan(a).any((1, 2))
    return as_scalar(stack.result(ew.where(singular, math.inf, ratio)))
