"""Eigenvalues and singular values.

Small matrices take Jacobi's method on the device, a thread for each. Larger ones, and all that are
not Hermitian, are copied to the host for LAPACK.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from metalcore import _core
from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.creation import asarray, eye, tril, zeros
from metalcore.array.indexing import take_along_axis
from metalcore.array.joining import concat
from metalcore.array.linalg import blocked
from metalcore.array.linalg.blocked import adjoint
from metalcore.array.linalg.panels import factored
from metalcore.array.linalg.stacks import Stack, constant, host
from metalcore.array.linalg.vectors import diagonal
from metalcore.array.manipulation import broadcast_to
from metalcore.array.sorting import argsort
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.runtime import Device
from metalcore.runtime.profile import host_work

_LARGEST_ON_DEVICE = 16


class EigResult(NamedTuple):
    """From `eig` and `eigh`."""

    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    """From `svd`."""

    U: Array
    S: Array
    Vh: Array


@dataclass(frozen=True, slots=True)
class Spectrum(LibraryPrimitive):
    """Its second input, which a derivative then knows as this decomposition of the first.

    The vectors are its columns, for "svd" the left above the right, and the values its last row.
    """

    of: Literal["eigh", "svd"]
    name: ClassVar[str] = "spectrum"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        return lambda buffers, _: buffers[1].copy_to(buffers[2])


def _linked(
    of: Literal["eigh", "svd"], a: Array, values: Array, *vectors: Array
) -> tuple[Array, Array]:
    packed = concat([*vectors, values[:, None]], 1)
    made = Array._node(a.device, Spectrum(of), packed.shape, a.dtype, a, packed)
    return made[:, -1].real, made[:, :-1]


def _by_lapack(
    function: Callable[..., Any], a: Array, kind: Any = None, **options: Any
) -> list[Array]:
    def compute(stack: Array) -> list[Array]:
        values = stack.read()
        with host_work(a.device._handle, f"lapack_{function.__name__}"):
            made = function(values, **options)
        parts = made if isinstance(made, tuple) else [made]
        return [asarray(x, kind, device=a.device) for x in parts]

    return host.get().compute(compute, a)


def _require_finite(name: str, a: Array) -> None:
    host.get().refuse(~ew.isfinite(a), f"{name}: expected finite values, got NaN or an infinity")


def _scale_of(a: Array) -> Array:
    largest = ew.abs(a).max((1, 2), keepdims=True)
    return ew.where(largest == 0, 1, largest)


def hermitian_from(name: str, a: Array, triangle: str) -> Array:
    """The whole matrix, from one triangle."""
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"{name}: expected UPLO 'L' or 'U', got {triangle!r}")
    below = tril(a if triangle in "Ll" else adjoint(a), -1)
    return ew.where(blocked.diagonal_mask(a), a.real, below + adjoint(below))


@memoized
def _jacobi_eigh(a: Array) -> tuple[Array, Array]:
    n, scale = a.shape[1], _scale_of(a)
    made = factored("diagonalize", a / scale)
    values = diagonal(made[:, :n]).real * scale[:, 0]
    order = argsort(values)
    return take_along_axis(values, order), take_along_axis(made[:, n:], order[:, None])


def _eigh(name: str, a: Array, triangle: str, vectors: bool) -> Sequence[Array]:
    a = hermitian_from(name, a, triangle)
    if not a.size:
        return diagonal(a).real.copy(), a
    _require_finite(name, a)
    followed = _core.is_differentiated(a)
    if a.shape[1] <= _LARGEST_ON_DEVICE:
        found: Sequence[Array] = _jacobi_eigh(constant(a))
    else:
        found = _by_lapack(
            np.linalg.eigh if vectors or followed else np.linalg.eigvalsh, constant(a)
        )
    return _linked("eigh", a, *found) if followed else found


def eigh(x: Any, /, UPLO: str = "L") -> EigResult:
    """The eigenvalues, rising, and eigenvectors of Hermitian matrices, from one triangle."""
    stack = Stack.of("eigh", x, square=True)
    return EigResult(*map(stack.result, _eigh("eigh", stack.matrices, UPLO, True)))


def eigvalsh(x: Any, /, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`."""
    stack = Stack.of("eigvalsh", x, square=True)
    return stack.result(_eigh("eigvalsh", stack.matrices, UPLO, False)[0])


def _general(function: Callable[..., Any], x: Any) -> list[Array]:
    stack = Stack.of(function.__name__, x, square=True)
    kind = dtypes.result_type(stack.matrices, 1j)
    return list(map(stack._replace(dtype=kind).result, _by_lapack(function, stack.matrices, kind)))


def eig(x: Any, /) -> EigResult:
    """The eigenvalues and right eigenvectors of square matrices, by LAPACK on the host."""
    return EigResult(*_general(np.linalg.eig, x))


def eigvals(x: Any, /) -> Array:
    """The eigenvalues of `eig`."""
    return _general(np.linalg.eigvals, x)[0]


@memoized
def _jacobi_svd(a: Array, complete: bool) -> tuple[Array, Array, Array]:
    """U, the values and V, for no more columns than rows."""
    _, m, n = a.shape
    if m > _LARGEST_ON_DEVICE:
        q, r = blocked.qr(a, complete)
        u, values, v = _jacobi_svd(r[:, :n], False)
        return concat([q[:, :, :n] @ u, q[:, :, n:]], 2), values, v
    scale = _scale_of(a)
    made = factored("orthogonalize", a / scale)
    sizes = ew.sqrt(ew.square(ew.abs(made[:, :m])).sum(1))
    order = argsort(sizes, descending=True)
    made = take_along_axis(made, order[:, None])
    # Dividing the columns by their sizes would leave those of a zero value undefined.
    u, r = blocked.qr(made[:, :m], complete)
    flipped = ew.where(diagonal(r).real[:, None] < 0, -made[:, m:], made[:, m:])
    return u, take_along_axis(sizes, order) * scale[:, 0], flipped


def svd_of(name: str, a: Array, complete: bool = False, vectors: bool = True) -> Sequence[Array]:
    """The values of a stack, and with `vectors` then U and V, which is not transposed."""
    batch, m, n = a.shape
    k, followed = min(m, n), _core.is_differentiated(a)
    if not a.size:
        sides = (eye(s, s if complete else k, dtype=a.dtype, device=a.device) for s in (m, n))
        values = zeros((batch, k), dtypes.real_part(a.dtype), device=a.device)
        return values, *(broadcast_to(x, (batch, *x.shape)).copy() for x in sides)
    _require_finite(name, a)
    if followed and complete and m != n:
        raise TypeError(f"{name}: expected full_matrices=False, as the rest has no derivative")
    if k <= _LARGEST_ON_DEVICE:
        u, values, v = _jacobi_svd(constant(a if m >= n else adjoint(a)), complete)
        u, v = (u, v) if m >= n else (v, u)
    elif vectors or followed:
        u, values, vh = _by_lapack(np.linalg.svd, constant(a), full_matrices=complete)
        v = adjoint(vh)
    else:
        return _by_lapack(np.linalg.svd, a, compute_uv=False)
    if followed:
        values, both = _linked("svd", a, values, u, v)
        u, v = both[:, :m], both[:, m:]
    return values, u, v


def svd(
    x: Any, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """`U`, `S` and `Vh` of `U * S @ Vh`, largest value first. `hermitian` reads the lower triangle."""
    stack = Stack.of("svd", x, square=hermitian)
    a = hermitian_from("svd", stack.matrices, "L") if hermitian else stack.matrices
    if not compute_uv:
        return stack.result(svd_of("svd", a, vectors=False)[0])
    values, u, v = svd_of("svd", a, bool(full_matrices))
    return SVDResult(*map(stack.result, (u, values, adjoint(v))))


def svdvals(x: Any, /) -> Array:
    """Each matrix's singular values, largest first."""
    stack = Stack.of("svdvals", x)
    return stack.result(svd_of("svdvals", stack.matrices, vectors=False)[0])
