"""The memory of arrays, for kernels that are written by hand."""

from __future__ import annotations

from typing import Any

from metalcore import _core
from metalcore.array.conversion import operands
from metalcore.array.core import Array, require_writable
from metalcore.graph import dtypes
from metalcore.graph.layout import Shape, dense, shape_of
from metalcore.runtime import Buffer, Device

__all__ = ["adopt", "eval", "operands", "raw", "reading", "strided", "writing"]


def eval(*arrays: Array) -> None:
    """Queues the work that is pending for these arrays, as one program. It does not wait."""
    _core.evaluate(*arrays)


def raw(device: Device, nbytes: int) -> Buffer:
    """Untyped memory that holds anything."""
    return device._allocate(nbytes, "auto", True, None, False)


def reading(x: Array, align: int = 1) -> Buffer:
    """The elements in C order, for a kernel that is queued next and only reads them."""
    layout = x._layout
    # The host could change lent memory under a queued kernel.
    if not layout.contiguous or layout.offset * x.dtype.itemsize % align or x._cell.lent:
        x = x.copy()
    return x._span(x._cell.reading(), x._layout)[0]


def writing(x: Array) -> Buffer:
    """The memory of a contiguous array, for a kernel that is queued next and writes it."""
    require_writable("out", x)
    if not x._layout.contiguous:
        raise ValueError(
            f"out: expected a C-contiguous array, got strides {x.strides} for {x.shape}"
        )
    return x._span(x._cell.writing(), x._layout)[0]


def strided(x: Array) -> tuple[Buffer, int, Shape]:
    """The memory to read, with the offset and strides of `x` in it, counted in elements."""
    if x._cell.lent:
        x = x.copy()
    return x._cell.reading(), x._layout.offset, x._layout.strides


def adopt(buffer: Buffer, dtype: Any, shape: Any) -> Array:
    """An array in the memory of a buffer that nothing else will write."""
    _core.needs_values()  # A recipe would keep what the buffer holds now.
    return Array._holding(buffer, dense(shape_of("adopt", shape)), dtypes.canonical(dtype))
