"""Special functions of real numbers. They fuse like any elementwise function."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array import reductions
from metalcore.array.conversion import operands
from metalcore.array.core import Array, apply, as_scalar
from metalcore.array.creation import asarray
from metalcore.array.manipulation import broadcast_arrays
from metalcore.array.numerics import widened
from metalcore.graph import dtypes
from metalcore.graph.memo import memoized
from metalcore.graph.operations import Operation


def _real(name: str, x: Any) -> Array:
    array = asarray(x)
    if array.dtype.kind == "c":
        raise TypeError(f"{name}: expected real numbers, got {array.dtype}")
    return array.astype(dtypes.result_type(array, 1.0), copy=False)


def _primitive(name: str, meaning: str) -> Callable[[Any], Array]:
    operation = Operation(name, np.cbrt, f=f"special::{name}")

    def function(x: Any, /) -> Array:
        return apply(operation, _real(name, x))

    function.__name__, function.__qualname__, function.__doc__ = name, name, meaning
    return memoized(function)


erf = _primitive("erf", "The error function.")
erfc = _primitive("erfc", "`1 - erf(x)`, with all its digits where that is small.")
erfinv = _primitive("erfinv", "The inverse of `erf`.")
gamma = _primitive("gamma", "The gamma function.")
gammaln = _primitive("gammaln", "The logarithm of the size of the gamma function.")
digamma = psi = _primitive("digamma", "The derivative of `gammaln`.")
trigamma = _primitive("trigamma", "The derivative of `digamma`.")
i0 = _primitive("i0", "The modified Bessel function of the first kind, of order 0.")
i1 = _primitive("i1", "The modified Bessel function of the first kind, of order 1.")
j0 = _primitive("j0", "The Bessel function of the first kind, of order 0.")
j1 = _primitive("j1", "The Bessel function of the first kind, of order 1.")


@memoized
def expit(x: Any, /) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    wide = widened(given := _real("expit", x))
    small = ew.exp(ew.where(wide < 0, wide, -wide))
    return (ew.where(wide < 0, small, 1) / (1 + small)).astype(given.dtype, copy=False)


@memoized
def logit(x: Any, /) -> Array:
    """The inverse of `expit`."""
    p = widened(given := _real("logit", x))
    central = ew.abs(p - 0.5) < 0.25
    odds = ew.where(central, 2 * ew.atanh(ew.where(central, 2 * p - 1, 0)), ew.log(p / (1 - p)))
    return as_scalar(odds.astype(given.dtype, copy=False))


@memoized
def ndtr(x: Any, /) -> Array:
    """The standard normal distribution function."""
    given = _real("ndtr", x)
    return (erfc(widened(given) * -math.sqrt(0.5)) / 2).astype(given.dtype, copy=False)


@memoized
def xlogy(x: Any, y: Any, /) -> Array:
    """`x * log(y)`, and 0 where `x` is 0 unless `y` is NaN."""
    pairs = list(zip((x, y), operands("xlogy", x, y), strict=True))
    kind = dtypes.result_type(
        *(v if type(v) in dtypes.PYTHON_NUMBERS else a for v, a in pairs), 1.0
    )
    a, b = (array.astype(kind, copy=False) for _, array in pairs)
    return ew.multiply(a, ew.log(ew.where((a == 0) & ((b.real <= 0) | ew.isinf(b)), 1, b)))


@memoized
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` with no overflow; with `return_sign`, of its size, and then its sign."""
    given, weights = operands("logsumexp", a, b)
    given = _real("logsumexp", given)
    kind = given.dtype if weights is None else dtypes.result_type(given, weights)
    x = widened(given.astype(kind, copy=False))
    if weights is not None:
        x, weights = broadcast_arrays(x, weights)
    counted = x if weights is None else ew.where(weights == 0, -math.inf, x)
    top = (reductions.max if x.size else reductions.sum)(counted, axis, keepdims=True)
    top = ew.where(ew.isfinite(top), top, 0)
    # A term of no weight is the derivative by that weight, so it stays unless it would overflow.
    terms = ew.exp((x if weights is None else ew.where(x - top < 80, x, counted)) - top)
    total = reductions.sum(terms if weights is None else weights * terms, axis, keepdims=keepdims)
    result = ew.log(ew.abs(total) if return_sign else total) + top.reshape(total.shape)
    result = result.astype(kind, copy=False)
    return (result, ew.sign(total).astype(kind, copy=False)) if return_sign else result
