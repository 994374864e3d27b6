"""Assignment to a view."""

from __future__ import annotations

from functools import partial
from typing import Any

from metalcore.array import conversion, nodes
from metalcore.array.view import View
from metalcore.graph.layout import Layout, broadcast, layout_of
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Update


def require_writable(name: str, x: View) -> None:
    if x._scalar:
        raise TypeError(
            f"{name}: expected a writable array, got a scalar. Make an array of it with asarray."
        )
    if x._read_only or x._layout.repeats():
        raise ValueError(
            f"{name}: expected a writable array, got a read-only view, such as a broadcast or a "
            "diagonal. Write to a copy, or to the array that it views."
        )


def fitted(name: str, value: View, layout: Layout) -> View:
    """`value` without any extra leading axes of one element. It must broadcast to `layout`."""
    while value.ndim > len(layout.shape) and value.shape[0] == 1:
        own = value._layout
        value = value._as(layout_of(own.shape[1:], own.strides[1:], own.offset))
    broadcast(name, value._layout, layout.shape)
    return value


@partial(memoized, passed=[1], elementwise=True)
def assign(target: View, value: Any) -> None:
    """`target[...] = value`."""
    require_writable("assignment", target)
    value, layout = conversion.assigned(value, target), target._layout
    if not isinstance(value, View):
        value = nodes.number(value, target.dtype)
    elif value._cell is target._cell and value._layout is layout and value.dtype is target.dtype:
        return
    else:
        conversion.device_of("assignment", (target, value))
        value = fitted("assignment", value, layout)
    if layout.size:
        nodes.write(target, Update(layout), value)
