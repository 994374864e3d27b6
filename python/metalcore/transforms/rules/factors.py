"""Triangular systems, the factorisations of panels, and spectra."""

from __future__ import annotations

from metalcore import _core
from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.creation import tril, triu
from metalcore.array.joining import concat
from metalcore.array.linalg.blocked import adjoint, diagonal_mask, rows_at
from metalcore.array.linalg.panels import Factor, Substitute, substituted
from metalcore.array.linalg.products import multiply
from metalcore.array.linalg.spectra import Spectrum
from metalcore.array.sorting import argsort
from metalcore.graph import dtypes
from metalcore.transforms.rules.table import (
    RESULT,
    Cotangents,
    MappedInputs,
    NoDerivative,
    Rules,
    TapedNode,
    define,
)
from metalcore.transforms.values import made, shaped


def _substitute_vjp(step: TapedNode, g: Array) -> Cotangents:
    upper, unit = step.op.upper, step.op.unit
    right = substituted(step.array(0).conj().mT, g, not upper, unit)
    if not step.inputs[0].followed:
        return [None, right]
    full = -multiply(right, step.result().conj().mT)
    return [triu(full, k=int(unit)) if upper else tril(full, k=-int(unit)), right]


def _cholesky_vjp(lower: Array, g: Array) -> Array:
    """By the lower triangle, which is all that is read."""

    def halved(a: Array) -> Array:
        return (tril(a) + tril(a, k=-1)) / 2

    m, n = lower.shape[1:]
    upper, of_square, rest = adjoint(lower[:, :n]), g[:, :n], g[:, n:]
    if m > n:
        rest = adjoint(substituted(upper, adjoint(rest), True, False))
        of_square = of_square - multiply(adjoint(rest), lower[:, n:])
    left = substituted(upper, halved(multiply(upper, tril(of_square))), True, False)
    both = substituted(upper, adjoint(left), True, False)
    return concat([halved(both + adjoint(both)), rest], 1)


def _lu_vjp(packed: Array, g: Array) -> Array:
    m, n = (extent - 1 for extent in packed.shape[1:])
    top, below = packed[:, :n, :n], packed[:, n:m, :n]

    def over_upper(a: Array) -> Array:
        return adjoint(substituted(top, adjoint(a), True, False))

    rest = over_upper(g[:, n:m, :n]) if m > n else below
    of_lower, of_upper = (
        tril(g[:, :n, :n], k=-1),
        triu(g[:, :n, :n] - multiply(adjoint(below), rest)),
    )
    inner = tril(of_lower + multiply(adjoint(tril(top, k=-1)), of_lower), k=-1)
    inner = inner + triu(multiply(of_upper, adjoint(triu(top))))
    rows = concat([over_upper(substituted(adjoint(top), inner, True, True)), rest], 1)
    return rows_at(rows, argsort(packed[:, :m, n].real.astype(dtypes.int64)))


def _factor_vjp(step: TapedNode, g: Array) -> Cotangents:
    rule = {"cholesky": _cholesky_vjp, "lu": _lu_vjp}.get(step.op.method)
    if rule is None:
        raise NoDerivative("only the reduced Q and R of a QR factorisation have one")
    return [rule(step.result().mT, g.mT).mT]


def _spectrum_vjp(step: TapedNode, g: Array) -> Cotangents:
    made, m = step.result(), step.inputs[0].shape[1]
    s, g_s = made[:, -1:].real, g[:, -1:].real
    u, g_u = made[:, :m], g[:, :m]
    on_u = adjoint(u) @ g_u
    skew_u, diagonal = on_u - adjoint(on_u), diagonal_mask(on_u)
    # The vectors of equal values have no derivative. Where they count, that shows as NaN.
    idle = ~(g != 0).any(1, keepdims=True) | ~(g[:, :-1] != 0).any((1, 2), keepdims=True)
    idle = idle & (not _core.is_differentiated(g))

    def over(top: Array, gaps: Array) -> Array:
        return top / ew.where((gaps == 0) & (diagonal | (idle & idle.mT)), 1, gaps)

    if step.op.of == "eigh":
        return [u @ ew.where(diagonal, g_s, over(skew_u / 2, s - s.mT)) @ adjoint(u), None]
    v, g_v = made[:, m:-1], g[:, m:-1]
    on_v = adjoint(v) @ g_v
    skew_v = on_v - adjoint(on_v)
    apart = over(skew_u - skew_v, s + s.mT) / 2
    left = u @ (ew.where(diagonal, g_s, over(skew_u + skew_v, s - s.mT) / 2) + apart)
    safe = ew.where((s == 0) & idle, 1, s)
    if u.shape[1] > u.shape[2]:
        left = left + (g_u - u @ on_u) / safe
    result = left @ adjoint(v)
    if v.shape[1] > v.shape[2]:
        result = result + u @ adjoint((g_v - v @ on_v) / safe)
    return [result, None]


def _more_matrices(step: TapedNode, batch: MappedInputs) -> Array:
    inputs = [shaped(x, (-1, *x.shape[2:])) for x in map(batch.spread, range(len(batch.inputs)))]
    result = made(step.device, step.op, (len(inputs[0]), *step.shape[1:]), step.dtype, *inputs)
    return shaped(result, (batch.size, *step.shape))


define(Substitute, Rules(_substitute_vjp, batch=_more_matrices), reads=(1 | RESULT, 1))
define(Factor, Rules(_factor_vjp, batch=_more_matrices), reads=(RESULT,))
define(Spectrum, Rules(_spectrum_vjp, batch=_more_matrices), reads=(RESULT, RESULT))
