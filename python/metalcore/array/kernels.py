"""The memory of arrays, for kernels that are written by hand."""

from __future__ import annotations

from typing import Any

from metalcore import _core
from metalcore.array import dtypes
from metalcore.array.activity import note, recordings, state
from metalcore.array.conversion import operands
from metalcore.array.core import Array, require_writable
from metalcore.array.layout import Shape, dense, shape_of
from metalcore.array.storage import LOCK, compute, holding, release
from metalcore.runtime import Buffer

__all__ = ["adopt", "eval", "operands", "reading", "strided", "writing"]


@_core.shortcut
def eval(*arrays: Array) -> None:
    """Queues the work that is deferred for these arrays. It does not wait."""
    with LOCK:
        for array in arrays:
            if not isinstance(array, Array):
                raise TypeError(f"eval: expected arrays, got {type(array).__name__}")
            compute(array._storage)


def _steady(x: Array) -> Array:
    """`x` with memory, or a copy if the host could change that under a queued kernel."""
    storage = x._storage
    if storage.expression is not None or state.bundle or recordings:
        with LOCK:
            compute(storage)
    if storage.loans and storage.lent():
        return _steady(x.copy())
    if recordings:
        note(storage, x._layout)
    return x


def reading(x: Array, align: int = 1) -> Buffer:
    """The elements in C order, for a kernel that is queued next and only reads them."""
    if not x._layout.contiguous or x._layout.offset * x.dtype.itemsize % align:
        x = x.copy()
    x = _steady(x)
    return x._span(x._storage, x._layout)[0]


def writing(x: Array) -> Buffer:
    """The memory of a contiguous array, for a kernel that is queued next and writes it."""
    require_writable("out", x)
    if not x._layout.contiguous:
        raise ValueError(
            f"out: expected a C-contiguous array, got strides {x.strides} for {x.shape}"
        )
    with LOCK:
        release(x._storage)
    if recordings:
        note(x._storage, x._layout)
    return x._span(x._storage, x._layout)[0]


def strided(x: Array) -> tuple[Buffer, int, Shape]:
    """The memory to read, with the offset and strides of `x` in it, counted in elements."""
    x = _steady(x)
    return x._storage.data, x._layout.offset, x._layout.strides


def adopt(buffer: Buffer, dtype: Any, shape: Any) -> Array:
    """An array in the memory of a buffer that nothing else will write."""
    dtype, layout = dtypes.canonical(dtype), dense(shape_of("adopt", shape))
    return Array(
        holding(buffer.slice(0, layout.size * dtype.itemsize).view(None), layout), layout, dtype
    )
