"""The frequency of each term of a transform, and the shifts that centre the zero frequency."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from metalcore.array import conversion, kernels
from metalcore.array.core import Array
from metalcore.array.creation import arange, astype
from metalcore.array.joining import roll
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of, integers
from metalcore.runtime import Device

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


def _frequencies(
    name: str, n: int, d: float, dtype: Any, device: Device | str | None, half: bool
) -> Array:
    if not hasattr(n, "__index__") or n < 1:
        raise ValueError(f"{name}: expected a positive integer for n, got {n!r}")
    if d == 0:
        raise ValueError(f"{name}: expected a spacing other than zero, got {d!r}")
    wanted = conversion.float_beside(d) if dtype is None else dtypes.canonical(dtype)
    if dtypes.kind_of(wanted) != "f":
        raise TypeError(f"{name}: expected a real floating-point dtype, got {wanted}")
    n = int(n)
    terms = arange(n // 2 + 1 if half else n, device=device)
    if not half:
        terms = terms - (terms >= (n + 1) // 2) * n
    working = dtypes.float64 if wanted == dtypes.float64 else dtypes.float32
    return astype(astype(terms, working) * (1 / (n * float(d))), wanted)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: Any = None, device: Device | str | None = None
) -> Array:
    """The frequencies of `fft`'s terms for `n` samples `d` apart."""
    return _frequencies("fftfreq", n, d, dtype, device, half=False)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: Any = None, device: Device | str | None = None
) -> Array:
    """The frequencies of `rfft`'s terms for `n` samples `d` apart."""
    return _frequencies("rfftfreq", n, d, dtype, device, half=True)


def _shifted(name: str, x: Any, axes: int | Sequence[int] | None, sign: int) -> Array:
    array: Array = kernels.operands(name, x)[0]
    given = range(array.ndim) if axes is None else integers(name, "axes", axes)
    chosen = tuple(axis_of(name, axis, array.ndim) for axis in given)
    if not chosen:
        return array.copy()
    return roll(array, tuple(sign * (array.shape[axis] // 2) for axis in chosen), axis=chosen)


def fftshift(x: Any, /, axes: int | Sequence[int] | None = None) -> Array:
    """Moves the zero frequency to the middle of `axes` (by default all)."""
    return _shifted("fftshift", x, axes, 1)


def ifftshift(x: Any, /, axes: int | Sequence[int] | None = None) -> Array:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)
