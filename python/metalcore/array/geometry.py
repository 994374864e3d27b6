"""Turns the layouts of a kernel's operands into few axes, packed as `<metalcore/array/axes.h>`."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from metalcore.array.forms import Form
from metalcore.array.layout import Layout, Shape, stretched
from metalcore.runtime import Buffer, Device

_CAPACITY = 6
# Below this, 32-bit indices have room to run a threadgroup's reach past the end.
_NARROW = 2**31 - 2**17


class Axis(NamedTuple):
    extent: int
    strides: Shape
    """One for each operand."""


def axes_over(shape: Shape, layouts: Sequence[Layout]) -> list[Axis]:
    """An axis for each of `shape`, to which all the layouts broadcast."""
    strides = zip(*(stretched(layout, shape) for layout in layouts), strict=True)
    return list(map(Axis, shape, strides))


def coalesced(axes: Iterable[Axis]) -> list[Axis]:
    """Of axes given fastest first, drops those of one element and joins those that run on."""
    joined: list[Axis] = []
    for axis in axes:
        if axis.extent == 1:
            continue
        if joined and axis.strides == tuple(joined[-1].extent * s for s in joined[-1].strides):
            joined[-1] = Axis(joined[-1].extent * axis.extent, joined[-1].strides)
        else:
            joined.append(axis)
    return joined


def padded(axes: list[Axis], rank: int, operands: int) -> list[Axis]:
    return axes + [Axis(1, (1,) * operands)] * (rank - len(axes))


def by_output(shape: Shape, layouts: Sequence[Layout]) -> list[Axis]:
    """At least three axes, in the order of the first layout's memory."""
    axes = sorted(reversed(axes_over(shape, layouts)), key=lambda axis: abs(axis.strides[0]))
    return padded(coalesced(axes), 3, len(layouts))


def extent_of(axes: Iterable[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def capacity_for(rank: int) -> int:
    return _CAPACITY if rank <= _CAPACITY else -(-rank // 16) * 16


def index_for(device: Device, size: int, layouts: Iterable[Layout]) -> str:
    """The MSL type of indices. A GPU multiplies 32-bit ones several times faster."""
    reach = max(size, *(abs(end) for layout in layouts for end in layout.span()))
    return "int" if "gpu" in device.features and reach < _NARROW else "long"


def unit_steps(axis: Axis) -> Shape | None:
    return axis.strides if set(axis.strides) <= {0, 1} else None


def packed(
    device: Device,
    index: str,
    capacity: int,
    head: Sequence[int],
    origins: Sequence[int],
    axes: Sequence[Axis],
) -> bytes | Buffer:
    """A struct of the fields `head`, and then `Axes`."""
    spare = capacity - len(axes)
    fields = [*head, len(axes), *origins, *(axis.extent for axis in axes), *[1] * spare]
    for axis in axes:
        fields += axis.strides
    fields += [0] * (spare * len(origins))
    data = struct.pack(f"{len(fields)}{'i' if index == 'int' else 'q'}", *fields)
    return data if len(data) <= device.limits.max_inline_bytes else device.buffer(data)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Binding(NamedTuple):
    """How the leaves of an expression become a kernel's operands. Repeated leaves count once."""

    slots: tuple[int, ...]
    operands: list[int]
    """The leaves that have a layout, in the order of the operands after the output."""
    buffers: list[int]
    constants: list[int]
    """Widest first, so that their struct has no gaps."""


def bind(form: Form, layouts: Sequence[Layout], sources: Sequence[int]) -> Binding:
    """`sources` has equal numbers for leaves that have the same storage or constant."""
    first: dict[object, int] = {}
    leaders = [
        first.setdefault((source, leaf.dtype, leaf.name == "constant" or layout), number)
        for number, (leaf, layout, source) in enumerate(
            zip(form.leaves, layouts, sources, strict=True)
        )
    ]
    operands = [n for n in first.values() if form.leaves[n].name != "constant"]
    constants = [n for n in first.values() if form.leaves[n].name == "constant"]
    constants.sort(key=lambda n: -_constant_width(form.leaves[n]))
    slots = {n: slot for slot, n in [*enumerate(operands, 1), *enumerate(constants)]}
    buffers = [n for n in operands if form.leaves[n].name == "load"]
    return Binding(tuple(slots[n] for n in leaders), operands, buffers, constants)


def _constant_width(leaf: Form) -> int:
    return 4 if leaf.dtype.itemsize == 2 and leaf.dtype.kind not in "iu" else leaf.dtype.itemsize
