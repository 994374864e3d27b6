"""Special functions."""

from __future__ import annotations

import math

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.special import functions as special
from metalcore.transforms.rules.elementwise import X, Z, partials

_SLOPE = 2 / math.sqrt(math.pi)


def _over(z: Array, x: Array) -> Array:
    """A Bessel function of order 1 over its argument, which tends to a half."""
    return ew.where(x == 0, 0.5, z / ew.where(x == 0, 1, x))


partials("erf", (X, lambda t, v: t * (ew.exp(-ew.square(v.x)) * _SLOPE)))
partials("erfc", (X, lambda t, v: t * (ew.exp(-ew.square(v.x)) * -_SLOPE)))
partials("erfinv", (Z, lambda t, v: t * (ew.exp(ew.square(v.z)) / _SLOPE)))
partials("gamma", (X | Z, lambda t, v: t * (v.z * special.digamma(v.x))))
partials("gammaln", (X, lambda t, v: t * special.digamma(v.x)))
partials("digamma", (X, lambda t, v: t * special.trigamma(v.x)))
partials("i0", (X, lambda t, v: t * special.i1(v.x)))
partials("i1", (X | Z, lambda t, v: t * (special.i0(v.x) - _over(v.z, v.x))))
partials("j0", (X, lambda t, v: -t * special.j1(v.x)))
partials("j1", (X | Z, lambda t, v: t * (special.j0(v.x) - _over(v.z, v.x))))
