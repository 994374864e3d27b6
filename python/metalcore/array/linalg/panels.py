"""The primitives under the factorisations: the kernels of `shaders/linalg`.

Each takes stacks of matrices with three axes, of 32 or 64 bits, real or complex.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from metalcore.array import scan_launch
from metalcore.array.concatenation import concatenated
from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.runtime import Device, Kernel
from metalcore.runtime.structs import ShaderStruct

Method = Literal["lu", "cholesky", "householder", "diagonalize", "orthogonalize", "solve"]

WIDEST = 64
"""The most columns that a kernel takes. Wider matrices are cut, and joined by products."""
_SHAPE = ShaderStruct("linalg/entries.h", "Shape")
_MOST_ROWS_FOR_ONE_THREAD = 16
_MANY = 1 << 10
"""So many small matrices are worth a kernel for their size."""


def _kernel(device: Device, shader: str, name: str, dtype: DType, **sizes: int) -> Kernel:
    value, real = (dtypes.MSL_TYPES[each] for each in (dtype, dtypes.real_part(dtype)))
    return device.builtin(f"linalg/{shader}.metal", name, VALUE=value, REAL=real, **sizes)


def _uses_teams(device: Device, rows: int) -> bool:
    return scan_launch.uses_simd_groups(device) and rows > _MOST_ROWS_FOR_ONE_THREAD


def _is_sized(batch: int, rows: int) -> bool:
    return batch >= _MANY and rows <= _MOST_ROWS_FOR_ONE_THREAD


def _by_teams(
    device: Device, name: str, dtype: DType, shape: bytes, teams: int, team: int, held: int = 1
) -> Launcher:
    kernel = _kernel(device, "teams", name, dtype, TEAM=team, HELD=held)
    return lambda buffers, _: kernel(*buffers, shape, groups=teams, threadgroup=team)


def _by_threads(
    device: Device, name: str, dtype: DType, shape: bytes, threads: int, sizes: tuple[int, int]
) -> Launcher:
    kernel = _kernel(device, "serial", name, dtype, ROWS=sizes[0], COLUMNS=sizes[1])
    # A core takes a threadgroup at a time, and each thread here has much to do.
    group = 64 if "gpu" in device.features or threads > 4096 else 1
    return lambda buffers, _: kernel(*buffers, shape, grid=threads, threadgroup=group)


@dataclass(frozen=True, slots=True)
class Factor(LibraryPrimitive):
    """What a kernel makes of each matrix, which is given transposed."""

    method: Method
    dtype: DType
    name: ClassVar[str] = "factor"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        batch, columns, rows = inputs[0].shape
        team = 1024 if rows > 2 * WIDEST else 256
        if self.method == "lu":
            team = WIDEST if rows <= WIDEST else 256 if rows <= 256 else 512
        if self.method == "cholesky":
            team = WIDEST if rows <= WIDEST else 2 * WIDEST
        shape = _SHAPE(rows=rows, columns=columns, upper=0, unit=0, band=team - columns)
        if self.method in ("lu", "cholesky", "householder") and _uses_teams(device, rows):
            shared = self.method == "cholesky" and rows > columns
            bands = -(-(rows - columns) // (team - columns)) if shared else 1
            held = 1 << ((rows - 1) // team).bit_length() if self.method == "lu" else 1
            return _by_teams(device, self.method, self.dtype, shape, batch * bands, team, held)
        sizes = (rows, columns) if _is_sized(batch, rows) else (0, 0)
        return _by_threads(device, self.method, self.dtype, shape, batch, sizes)


@dataclass(frozen=True, slots=True)
class Substitute(LibraryPrimitive):
    """The solution of each triangular system. With `unit`, its diagonal is taken to be ones."""

    upper: bool
    unit: bool
    dtype: DType
    name: ClassVar[str] = "substitute"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        batch, rows, columns = inputs[1].shape
        teams, sized = _uses_teams(device, rows), _is_sized(batch, rows)
        band = 4 if teams else 1 if sized or "gpu" in device.features else 64
        shape = _SHAPE(rows=rows, columns=columns, upper=self.upper, unit=self.unit, band=band)
        bands = batch * -(-columns // band)
        if teams:
            return _by_teams(device, self.name, self.dtype, shape, bands, band * WIDEST)
        return _by_threads(device, self.name, self.dtype, shape, bands, (rows * sized, int(sized)))


def factored(method: Method, a: Array) -> Array:
    """The kernel's result for each matrix, with the rows and the column that it adds."""
    batch, m, n = a.shape
    added = {"lu": (1, 1), "cholesky": (0, 0), "householder": (1, 0)}.get(method, (n, 0))
    shape = batch, n + added[1], m + added[0]
    return Array._node(a.device, Factor(method, a.dtype), shape, a.dtype, a.mT).mT


def solved_whole(a: Array, b: Array) -> tuple[Array, Array] | None:
    """The solutions and the pivots, if the systems are so many and small that one kernel does all."""
    batch, n, sides = b.shape
    if n > 8 or not _is_sized(batch, n + sides):
        return None
    both = concatenated([a, b], 2, a.dtype)
    made = Array._node(a.device, Factor("solve", a.dtype), (batch, n, sides + 1), a.dtype, both)
    return made[..., 1:], made[..., 0]


def substituted(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    return Array._node(a.device, Substitute(upper, unit, a.dtype), b.shape, a.dtype, a, b)
