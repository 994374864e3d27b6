"""NumPy's `poly1d`, over the functions of `polynomials`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from metalcore.array.core import Array
from metalcore.array.creation import asarray, zeros
from metalcore.array.joining import pad
from metalcore.array.routines import polynomials as p


def _is_number(x: Any) -> bool:
    return not isinstance(x, poly1d) and not np.ndim(x)


class poly1d:
    """A polynomial, from its coefficients, highest first, or with `r` from its roots.

    Making one waits, to count the leading zeros.
    """

    __array_ufunc__ = None

    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        (given,) = p.coefficients_of("poly1d", p.poly(c_or_r) if r else c_or_r)
        self.coeffs = p.leading(given)
        self.variable: str = variable or getattr(c_or_r, "variable", "x")

    c = coef = coefficients = property(lambda self: self.coeffs)
    o = order = property(len)
    r = roots = property(lambda self: p.roots(self.coeffs))

    def __call__(self, x: Any) -> Any:
        if not isinstance(x, poly1d):
            return p.polyval(self.coeffs, x)
        total = poly1d(self.coeffs[:1])
        for coefficient in self.coeffs[1:]:
            total = total * x + coefficient
        return total

    def deriv(self, m: int = 1) -> poly1d:
        """The `m`-th derivative."""
        return poly1d(p.polyder(self.coeffs, m))

    def integ(self, m: int = 1, k: Any = 0) -> poly1d:
        """The `m`-th antiderivative, with the constants `k`."""
        return poly1d(p.polyint(self.coeffs, m, k))

    def __len__(self) -> int:
        return len(self.coeffs) - 1

    def __iter__(self) -> Iterator[Array]:
        return iter(self.coeffs)

    def __getitem__(self, power: int) -> Array:
        if 0 <= power <= len(self):
            return self.coeffs[len(self) - power]
        return zeros(1, self.coeffs.dtype, device=self.coeffs.device)[0]

    def __setitem__(self, power: int, value: Any) -> None:
        if power < 0:
            raise ValueError(f"poly1d: expected a power of at least 0, got {power}")
        if power > len(self):
            self.coeffs = pad(self.coeffs, (power - len(self), 0))
        self.coeffs[len(self) - power] = value

    def __pos__(self) -> poly1d:
        return self

    def __neg__(self) -> poly1d:
        return poly1d(-self.coeffs)

    def __add__(self, other: Any) -> poly1d:
        return poly1d(p.polyadd(self.coeffs, other))

    def __sub__(self, other: Any) -> poly1d:
        return poly1d(p.polysub(self.coeffs, other))

    def __rsub__(self, other: Any) -> poly1d:
        return poly1d(p.polysub(other, self.coeffs))

    def __mul__(self, other: Any) -> poly1d:
        if _is_number(other):
            return poly1d(self.coeffs * other)
        return poly1d(p.polymul(self.coeffs, other))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Any:
        """By a polynomial, the quotient and the remainder."""
        if _is_number(other):
            return poly1d(self.coeffs / other)
        return tuple(map(poly1d, p.polydiv(self.coeffs, other)))

    def __pow__(self, exponent: int) -> poly1d:
        if operator.index(exponent) < 0:
            raise ValueError(f"poly1d: expected an exponent of at least 0, got {exponent}")
        total = poly1d(asarray([1], device=self.coeffs.device))
        for _ in range(exponent):
            total = total * self
        return total

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, poly1d):
            return NotImplemented
        return len(self) == len(other) and bool((self.coeffs == other.coeffs).all())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.coeffs.read(), dtype)

    def __str__(self) -> str:
        return str(np.poly1d(self.coeffs.read(), variable=self.variable))

    def __repr__(self) -> str:
        return repr(np.poly1d(self.coeffs.read()))


def _keeping_class(function: Callable[..., Any], polynomials: int) -> Callable[..., Any]:
    """Its results are `poly1d`s if one of its first arguments is."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        made = function(*args, **options)
        if not any(isinstance(each, poly1d) for each in args[:polynomials]):
            return made
        return tuple(map(poly1d, made)) if isinstance(made, tuple) else poly1d(made)

    return call


polyadd, polysub = _keeping_class(p.polyadd, 2), _keeping_class(p.polysub, 2)
polymul, polydiv = _keeping_class(p.polymul, 2), _keeping_class(p.polydiv, 2)
polyder, polyint = _keeping_class(p.polyder, 1), _keeping_class(p.polyint, 1)
