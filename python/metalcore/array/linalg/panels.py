"""The primitives under the factorisations: the kernels of `shaders/array/factor.metal`.

Each takes stacks of matrices with three axes, of 32 or 64 bits, real or complex.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, Library
from metalcore.runtime import Device, Kernel
from metalcore.runtime.structs import ShaderStruct

Method = Literal["lu", "cholesky", "householder", "diagonalize", "orthogonalize"]

WIDEST = 64
"""The most columns that a kernel takes. Wider matrices are cut, and joined by products."""
_SHAPE = ShaderStruct("array/factor.metal", "Shape")
_TEAM = 128
_MOST_ROWS_FOR_ONE_THREAD = 16


def _kernel(device: Device, name: str, dtype: DType, team: int = 1) -> Kernel:
    value, real = (dtypes.MSL_TYPES[each] for each in (dtype, dtypes.real_part(dtype)))
    return device.builtin("array/factor.metal", name, VALUE=value, REAL=real, TEAM=team)


def uses_teams(device: Device, rows: int) -> bool:
    return "gpu" in device.features and rows > _MOST_ROWS_FOR_ONE_THREAD


@dataclass(frozen=True, slots=True)
class Factor(Library):
    """What a kernel makes of each matrix, which is given transposed."""

    method: Method
    dtype: DType
    name: ClassVar[str] = "factor"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        batch, columns, rows = inputs[0].shape
        shape = _SHAPE(rows=rows, columns=columns, upper=0, unit=0, band=0)
        if self.method in ("lu", "cholesky", "householder") and uses_teams(device, rows):
            shared = _kernel(device, self.method, self.dtype, _TEAM)
            return lambda buffers, _: shared(*buffers, shape, groups=batch, threadgroup=_TEAM)
        kernel, group = _kernel(device, self.method, self.dtype), _group(device, batch)
        return lambda buffers, _: kernel(*buffers, shape, grid=batch, threadgroup=group)


def _group(device: Device, threads: int) -> int:
    """A core takes a threadgroup at a time, and each thread here has much to do."""
    return 64 if "gpu" in device.features or threads > 4096 else 1


@dataclass(frozen=True, slots=True)
class Substitute(Library):
    """The solution of each triangular system. With `unit`, its diagonal is taken to be ones."""

    upper: bool
    unit: bool
    dtype: DType
    name: ClassVar[str] = "substitute"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        batch, rows, columns = inputs[1].shape
        band = 1 if "gpu" in device.features else 64
        shape = _SHAPE(rows=rows, columns=columns, upper=self.upper, unit=self.unit, band=band)
        kernel, threads = _kernel(device, "substitute", self.dtype), batch * -(-columns // band)
        group = _group(device, threads)
        return lambda buffers, _: kernel(*buffers, shape, grid=threads, threadgroup=group)


def factored(method: Method, a: Array) -> Array:
    """The kernel's result for each matrix, with the rows and the column that it adds."""
    batch, m, n = a.shape
    added = {"lu": (1, 1), "cholesky": (0, 0), "householder": (1, 0)}.get(method, (n, 0))
    shape = batch, n + added[1], m + added[0]
    return Array._node(a.device, Factor(method, a.dtype), shape, a.dtype, a.mT).mT


def substituted(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    return Array._node(a.device, Substitute(upper, unit, a.dtype), b.shape, a.dtype, a, b)
