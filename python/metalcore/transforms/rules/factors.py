"""Triangular systems, and the factorisations of panels."""

from __future__ import annotations

from metalcore.array.core import Array
from metalcore.array.creation import tril, triu
from metalcore.array.joining import concat
from metalcore.array.linalg.blocked import adjoint, rows_at
from metalcore.array.linalg.panels import Factor, Substitute, substituted
from metalcore.array.linalg.products import multiply
from metalcore.array.sorting import argsort
from metalcore.graph import dtypes
from metalcore.transforms.rules.table import (
    RESULT,
    Batch,
    Cotangents,
    NoDerivative,
    Row,
    Step,
    define,
)
from metalcore.transforms.values import made, shaped


def _substitute_vjp(step: Step, g: Array) -> Cotangents:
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

    upper = adjoint(lower)
    left = substituted(upper, halved(multiply(upper, tril(g))), True, False)
    both = substituted(upper, adjoint(left), True, False)
    return halved(both + adjoint(both))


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


def _factor_vjp(step: Step, g: Array) -> Cotangents:
    rule = {"cholesky": _cholesky_vjp, "lu": _lu_vjp}.get(step.op.method)
    if rule is None:
        raise NoDerivative("QR, eigenvalues and singular values have no rule")
    return [rule(step.result().mT, g.mT).mT]


def _more_matrices(step: Step, batch: Batch) -> Array:
    inputs = [shaped(x, (-1, *x.shape[2:])) for x in map(batch.spread, range(len(batch.inputs)))]
    result = made(step.device, step.op, (len(inputs[0]), *step.shape[1:]), step.dtype, *inputs)
    return shaped(result, (batch.size, *step.shape))


define(Substitute, Row(_substitute_vjp, batch=_more_matrices), reads=(1 | RESULT, 1))
define(Factor, Row(_factor_vjp, batch=_more_matrices), reads=(RESULT,))
