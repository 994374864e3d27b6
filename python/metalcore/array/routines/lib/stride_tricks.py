"""Views whose elements may overlap."""

from __future__ import annotations

from typing import Any

from metalcore.array.core import Array, read_only
from metalcore.array.creation import asarray
from metalcore.array.routines.signals import sliding_window_view
from metalcore.graph.layout import integers, layout_of, shape_of

__all__ = ["as_strided", "sliding_window_view"]


def as_strided(x: Any, shape: Any = None, strides: Any = None, *, writeable: bool = True) -> Array:
    """A view with these strides, in bytes. It must stay within the array that `x` is part of, and
    is read-only if its elements may overlap."""
    name, array = "as_strided", asarray(x)
    sizes = array.shape if shape is None else shape_of(name, shape)
    steps = array.strides if strides is None else integers(name, "strides", strides)
    if len(steps) != len(sizes) or any(step % array.itemsize for step in steps):
        raise ValueError(
            f"{name}: expected {len(sizes)} strides of whole {array.dtype} elements, got {steps}"
        )
    layout = layout_of(sizes, tuple(n // array.itemsize for n in steps), array._layout.offset)
    (low, high), cell = layout.span(), array._cell
    if layout.size and (low < 0 or high * array.itemsize > cell.layout.size * cell.dtype.itemsize):
        raise ValueError(f"{name}: expected a view within the array, got {sizes} and {steps}")
    reach = 0
    for step, size in sorted(zip(map(abs, layout.strides), sizes, strict=True)):
        writeable = writeable and (size < 2 or step > reach)
        reach += step * (size - 1)
    return array._as(layout) if writeable else read_only(array._as(layout))
