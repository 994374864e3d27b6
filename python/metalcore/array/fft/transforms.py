"""The transforms of the Array API and NumPy, each as a list of transforms along one axis."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.creation import astype, zeros
from metalcore.array.fft.fourier import Fourier, Kind, strides_around
from metalcore.array.fft.plans import MAX_LENGTH
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of
from metalcore.graph.memo import memoized

__all__ = [
    "fft", "fft2", "fftn", "hfft", "ifft", "ifft2", "ifftn", "ihfft",
    "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftn",
]  # fmt: skip

Norm = Literal["backward", "ortho", "forward"] | None
Sizes = Sequence[int] | None


class _Along(NamedTuple):
    axis: int
    n: int
    kind: Kind

    @property
    def target_length(self) -> int:
        return self.n // 2 + 1 if self.kind == "from real" else self.n


def _integer(name: str, what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: expected an integer for {what}, got {value!r}") from None


def _route(
    name: str, shape: tuple[int, ...], s: Sequence[int | None], axes: Sequence[int], kind: Kind
) -> list[_Along]:
    """The axes in the order that they are done. The last one given is the real one, if any is."""
    route = []
    for at, (given, size) in enumerate(zip(axes, s, strict=True)):
        axis, own = axis_of(name, given, len(shape)), kind if at == len(axes) - 1 else "complex"
        if size is None:
            n = 2 * (shape[axis] - 1) if own == "to real" else shape[axis]
        else:
            n = _integer(name, "the length", size)
        if not 1 <= n <= MAX_LENGTH:
            raise ValueError(f"{name}: expected from 1 to 2^30 points along axis {axis}, got {n}")
        route.append(_Along(axis, n, own))
    return route if kind == "to real" else route[::-1]


def _transform(
    name: str,
    x: Array,
    s: Sequence[int | None],
    axes: Sequence[int],
    norm: Norm,
    kind: Kind,
    inverse: bool,
) -> Array:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{name}: expected norm 'backward', 'ortho' or 'forward', got {norm!r}")
    family = dtypes.kind_of(x.dtype)
    if family == "c" and kind == "from real":
        raise TypeError(f"{name}: expected real numbers, got {x.dtype}")
    route = _route(name, x.shape, s, axes, kind)
    double = family in "biu" or x.dtype in (dtypes.float64, dtypes.complex128)
    real, complex_ = (
        (dtypes.float64, dtypes.complex128) if double else (dtypes.float32, dtypes.complex64)
    )
    result = real if kind == "to real" else complex_
    if not route:
        if kind != "complex":
            raise ValueError(f"{name}: expected at least one axis, got none")
        return astype(x, result)
    shape = list(x.shape)
    for along in route:
        shape[along.axis] = along.target_length
    if x.size == 0:
        return zeros(tuple(shape), dtype=result, device=x.device)

    x = astype(x, complex_ if family == "c" or kind == "to real" else real, copy=False)
    if strides_around(x._layout, route[0].axis) is None:
        x = x.copy()
    order, lengths, _ = zip(*route, strict=True)
    op = Fourier(x.dtype, order, lengths, kind, inverse, norm or "backward")
    return Array._node(x.device, op, tuple(shape), result, x)


@memoized
def _one_axis(
    name: str, x: Any, n: int | None, axis: int, norm: Norm, kind: Kind, inverse: bool
) -> Array:
    (array,) = kernels.operands(name, x)
    return _transform(name, array, (n,), (axis,), norm, kind, inverse)


@memoized
def _many_axes(
    name: str, x: Any, s: Sizes, axes: Sizes, norm: Norm, kind: Kind, inverse: bool
) -> Array:
    (array,) = kernels.operands(name, x)
    for what, value in ("s", s), ("axes", axes):
        if value is not None and not hasattr(value, "__len__"):
            raise TypeError(f"{name}: expected a sequence of integers for {what}, got {value!r}")
    if axes is None:
        axes = range(-(array.ndim if s is None else len(s)), 0)
    if s is None:
        return _transform(name, array, [None] * len(axes), axes, norm, kind, inverse)
    if len(s) != len(axes):
        raise ValueError(f"{name}: expected as many lengths as axes {tuple(axes)}, got {tuple(s)}")
    whole = [array.shape[axis_of(name, axis, array.ndim)] for axis in axes]
    sizes = [all_of_it if size == -1 else size for size, all_of_it in zip(s, whole, strict=True)]
    return _transform(name, array, sizes, axes, norm, kind, inverse)


def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
    """The discrete Fourier transform along an axis, which is first cut or padded to `n` points."""
    return _one_axis("fft", x, n, axis, norm, "complex", False)


def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
    """The inverse of `fft`."""
    return _one_axis("ifft", x, n, axis, norm, "complex", True)


def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
    """The first `n // 2 + 1` terms of the transform of real numbers."""
    return _one_axis("rfft", x, n, axis, norm, "from real", False)


def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
    """The inverse of `rfft`: `n` real numbers, by default twice the input's length less two."""
    return _one_axis("irfft", x, n, axis, norm, "to real", True)


def hfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
    """The real transform of a signal with Hermitian symmetry, given its first half."""
    return _one_axis("hfft", x, n, axis, norm, "to real", False)


def ihfft(x: Any, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> Array:
    """The inverse of `hfft`."""
    return _one_axis("ihfft", x, n, axis, norm, "from real", True)


def fftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> Array:
    """The transform over `axes` (by default all), cut or padded to the lengths `s`."""
    return _many_axes("fftn", x, s, axes, norm, "complex", False)


def ifftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> Array:
    """The inverse of `fftn`."""
    return _many_axes("ifftn", x, s, axes, norm, "complex", True)


def rfftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> Array:
    """`fftn` of real numbers, with only the first half of the last axis that it transforms."""
    return _many_axes("rfftn", x, s, axes, norm, "from real", False)


def irfftn(x: Any, /, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> Array:
    """The inverse of `rfftn`. `s` is the shape of the result along `axes`."""
    return _many_axes("irfftn", x, s, axes, norm, "to real", True)


def fft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> Array:
    """The transform over the last two axes, cut or padded to the lengths `s`."""
    return _many_axes("fft2", x, s, axes, norm, "complex", False)


def ifft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> Array:
    """The inverse of `fft2`."""
    return _many_axes("ifft2", x, s, axes, norm, "complex", True)


def rfft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> Array:
    """`fft2` of real numbers, with only the first half of the last axis that it transforms."""
    return _many_axes("rfft2", x, s, axes, norm, "from real", False)


def irfft2(x: Any, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> Array:
    """The inverse of `rfft2`. `s` is the shape of the result along `axes`."""
    return _many_axes("irfft2", x, s, axes, norm, "to real", True)
