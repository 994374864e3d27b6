"""Polynomials as vectors of coefficients, the highest power first."""

from __future__ import annotations

import operator
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array import linalg
from metalcore.array.conversion import operands
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import arange, asarray, eye, ones, zeros
from metalcore.array.joining import concat, pad
from metalcore.array.manipulation import at_least, broadcast_to
from metalcore.array.routines.editing import trim_zeros
from metalcore.array.routines.signals import convolve
from metalcore.array.scan import cumulative_prod, flatnonzero
from metalcore.array.sorting import sort
from metalcore.graph import dtypes
from metalcore.graph.memo import memoized


def coefficients_of(name: str, *given: Any) -> list[Array]:
    """Of vectors, or of `poly1d`s."""
    plain = (getattr(each, "coeffs", each) for each in given)
    vectors = [at_least(each, 1) for each in operands(name, *plain)]
    if any(each.ndim != 1 for each in vectors):
        raise ValueError(f"{name}: expected vectors, got shapes {[v.shape for v in vectors]}")
    return vectors


def _order(name: str, order: Any) -> int:
    if operator.index(order) < 0:
        raise ValueError(f"{name}: expected an order of at least 0, got {order}")
    return int(order)


def _inexact(x: Array) -> Array:
    return x.astype(dtypes.result_type(x, 1.0), copy=False)


def leading(p: Array) -> Array:
    """Without zeros in front, unless they are all there is."""
    trimmed = trim_zeros(p, "f")
    return trimmed if trimmed.size else zeros(1, p.dtype, device=p.device)


@memoized
def polyval(p: Any, x: Any) -> Array:
    """The polynomial at each of `x`, by Horner's rule."""
    coefficients, at = operands("polyval", getattr(p, "coeffs", p), x)
    total = zeros(at.shape, at.dtype, device=at.device)
    for place in range(len(coefficients)):
        total = total * at + coefficients[place, ...]
    return as_scalar(total)


def _aligned(name: str, a1: Any, a2: Any) -> list[Array]:
    both = coefficients_of(name, a1, a2)
    return [pad(each, (max(map(len, both)) - len(each), 0)) for each in both]


def polyadd(a1: Any, a2: Any) -> Array:
    """The sum of two polynomials."""
    return ew.add(*_aligned("polyadd", a1, a2))


def polysub(a1: Any, a2: Any) -> Array:
    """The difference of two polynomials."""
    return ew.subtract(*_aligned("polysub", a1, a2))


def polymul(a1: Any, a2: Any) -> Array:
    """The product of two polynomials, with no leading zeros. It waits to count them."""
    first, second = map(leading, coefficients_of("polymul", a1, a2))
    return convolve(first, second)


def polydiv(u: Any, v: Any) -> tuple[Array, Array]:
    """The quotient and the remainder. It waits for the remainder's degree."""
    top, divisor = map(_inexact, coefficients_of("polydiv", u, v))
    rest, count = top.astype(dtypes.result_type(top, divisor)), len(top) - len(divisor) + 1
    quotient = zeros(max(count, 1), rest.dtype, device=rest.device)
    for k in range(count):
        quotient[k] = rest[k] / divisor[0]
        rest[k : k + len(divisor)] -= quotient[k] * divisor
    large = flatnonzero(~(ew.abs(rest) <= 1e-8))
    return quotient, rest[int(large[0]) if large.size else -1 :]


def polyder(p: Any, m: int = 1) -> Array:
    """The `m`-th derivative."""
    (result,) = coefficients_of("polyder", p)
    for _ in range(_order("polyder", m)):
        result = result[:-1] * arange(len(result) - 1, 0, -1, device=result.device)
    return result


def polyint(p: Any, m: int = 1, k: Any = None) -> Array:
    """The `m`-th antiderivative, with the constants `k` in the order of integration."""
    result, constants = coefficients_of("polyint", p, 0.0 if k is None else k)
    if 1 != len(constants) < m:
        raise ValueError(f"polyint: expected 1 or {m} constants, got {len(constants)}")
    for step in range(_order("polyint", m)):
        powers = arange(len(result), 0, -1, device=result.device)
        result = concat([result / powers, constants[step % len(constants), None]])
    return result


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    """A row of `N` powers for each of `x`."""
    points = asarray(x)
    if points.ndim != 1:
        raise ValueError(f"vander: expected a vector, got shape {points.shape}")
    count = len(points) if N is None else _order("vander", N)
    factors = broadcast_to(points[:, None], (len(points), max(count - 1, 0)))
    kind = dtypes.result_type(points, dtypes.int64)
    powers = cumulative_prod(factors, axis=1, dtype=kind, include_initial=True)[:, :count]
    return powers if increasing else powers[:, ::-1]


def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: Any = False,
) -> Any:
    """The polynomial of degree `deg` nearest to the points, by least squares."""
    points, values, weights = operands("polyfit", x, y, w)
    points, values, count = _inexact(points), _inexact(values), _order("polyfit", deg) + 1
    lined = points.ndim == 1 and values.ndim in (1, 2) and 0 < len(points) == len(values)
    if not lined or (weights is not None and weights.shape != points.shape):
        raise TypeError(
            f"polyfit: expected a vector x, and a y and weight for each of its elements, got "
            f"shapes {points.shape} and {values.shape}"
        )
    rcond = len(points) * float(dtypes.finfo(points).eps) if rcond is None else rcond
    table = vander(points, count)
    if weights is not None:
        table, values = table * weights[:, None], (values.T * weights).T
    scale = linalg.vector_norm(table, axis=0)
    table = table / scale
    solution, residuals, rank, singular = linalg.lstsq(table, values, rcond)
    coefficients = (solution.T / scale).T
    if full:
        return coefficients, residuals, rank, singular, rcond
    if not cov:
        return coefficients
    if cov != "unscaled" and len(points) <= count:
        raise ValueError(f"polyfit: expected over {count} points for cov, got {len(points)}")
    spread = linalg.inv(table.T @ table) / (scale[:, None] * scale)
    factor = 1 if cov == "unscaled" else residuals / (len(points) - count)
    return coefficients, (spread if values.ndim == 1 else spread[..., None]) * factor


def roots(p: Any) -> Array:
    """The eigenvalues of the companion matrix: real if the polynomial and all of them are."""
    given = leading(coefficients_of("roots", p)[0])
    if len(given) == 1:
        return zeros(0, device=given.device)
    kept = _inexact(trim_zeros(given, "b"))
    companion = eye(len(kept) - 1, k=-1, dtype=kept.dtype, device=kept.device)
    companion[:1] = -kept[1:] / kept[0]
    found = linalg.eigvals(companion)
    if kept.dtype.kind != "c" and not found.imag.any():
        found = found.real
    return pad(found, (0, len(given) - len(kept)))


def poly(seq_of_zeros: Any) -> Array:
    """The monic polynomial with these roots, or a square matrix's characteristic polynomial."""
    given = asarray(seq_of_zeros)
    found = _inexact(
        coefficients_of("poly", linalg.eigvals(given) if given.ndim == 2 else given)[0]
    )
    result = ones(1, found.dtype, device=found.device)
    for root in found:
        result = pad(result, (0, 1)) - root * pad(result, (1, 0))
    paired = found.dtype.kind == "c" and (sort(found) == sort(found.conj())).all()
    return result.real.copy() if paired else result
