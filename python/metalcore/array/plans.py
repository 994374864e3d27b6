"""Chooses the kernel and grid that store an expression. Plans are cached by layouts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from metalcore.array import generator, geometry
from metalcore.array.expressions import WORDS, Variant
from metalcore.array.forms import COSTLY, Form
from metalcore.array.generator import GROUP_SIZE, RUN
from metalcore.array.geometry import Axis, extent_of, power_of_two
from metalcore.array.layout import Layout, stretched
from metalcore.runtime import Buffer, Device, Kernel

Size3 = tuple[int, int, int]
_SHORT_RUN = 8


class Plan(NamedTuple):
    """Call `kernel(out, box, *buffers, constants, grid=grid, threadgroup=threadgroup)`."""

    kernel: Kernel
    box: bytes | Buffer
    buffers: list[int]
    constants: list[int]
    grid: Size3
    threadgroup: Size3 | None
    variant: Variant | None = None
    """Of a generated kernel."""

    def constants_of(self, sources: Sequence[Any]) -> list[bytes]:
        """The last argument, if there is one."""
        return [b"".join([sources[leaf].data for leaf in self.constants])] if self.constants else []

    def run(self, out: Buffer, sources: Sequence[Any]) -> None:
        arguments = [*(sources[leaf].data for leaf in self.buffers), *self.constants_of(sources)]
        self.kernel(out, self.box, *arguments, grid=self.grid, threadgroup=self.threadgroup)


def _clashes(target: Layout, width: int, source: Layout, source_width: int) -> bool:
    """Whether a write to one position of `target` may change another position of `source`."""
    strides = stretched(source, target.shape)
    same = (width, target.offset, stretched(target, target.shape))
    if same == (source_width, source.offset, strides):
        return False
    (low, high), (source_low, source_high) = target.span(), source.span()
    if high * width <= source_low * source_width or source_high * source_width <= low * width:
        return False
    period = math.gcd(*same[2], *strides)
    return width != source_width or not period or (target.offset - source.offset) % period == 0


def _threadgroup(kernel: Kernel, threads: Size3, widest: int) -> Size3:
    budget = power_of_two(min(GROUP_SIZE, kernel.max_threads_per_threadgroup) + 1) // 2
    x = min(budget, widest, power_of_two(threads[0]))
    while x > 32 and -threads[0] % x > threads[0] // 8:
        x //= 2
    y = min(budget // x, power_of_two(threads[1]))
    return x, y, min(budget // (x * y), power_of_two(threads[2]), 64)


def _crossing(axes: list[Axis], operand: int) -> int:
    """The axis along which an input is fastest, if the output's fastest is not; else 0."""
    strides = [abs(axis.strides[operand]) if axis.extent > 1 else 0 for axis in axes]
    fastest = min(filter(None, strides), default=0)
    return strides.index(fastest) if strides[0] > fastest else 0


def _transposition(
    device: Device, width: int, index: str, box: bytes | Buffer, size: Size3, capacity: int
) -> Plan:
    gpu = "gpu" in device.features
    tile = 64 if width <= 4 or (width == 8 and not gpu) else 32
    kernel = device.builtin(
        "array/transpose.metal",
        "transpose_in_groups" if gpu else "transpose_in_tiles",
        WORD=WORDS[width],
        INDEX=index,
        CAPACITY=capacity,
        TILE=tile,
    )
    x, y, z = -(-size[0] // tile), -(-size[1] // tile), size[2]
    if gpu:
        return Plan(kernel, box, [0], [], (32 * x, 8 * y, z), (32, 8, 1))
    return Plan(kernel, box, [0], [], (x, y, z), None)


@lru_cache(1 << 13)
def plan_map(
    device: Device,
    form: Form,
    target: Layout,
    layouts: tuple[Layout, ...],
    sources: tuple[int, ...],
) -> Plan | None:
    """`sources` numbers the storage of each leaf, with 0 for the target's.

    `None` if the target overlaps an input, so that one kernel would read what it has written.
    """
    if target.repeats():
        raise ValueError("assignment: expected a writable array, got a broadcast view")
    width = form.dtype.itemsize
    for leaf, layout, source in zip(form.leaves, layouts, sources, strict=True):
        if source == 0 and _clashes(target, width, layout, leaf.dtype.itemsize):
            return None
    binding = geometry.bind(form, layouts, sources)
    operands = [target, *(layouts[leaf] for leaf in binding.operands)]
    axes = geometry.by_output(target.shape, operands)
    gpu = "gpu" in device.features

    crossing = max((_crossing(axes, k) for k in range(1, len(operands))), default=0)
    if crossing:
        axes.insert(1, axes.pop(crossing))
    tiled = crossing and form.name == "load" and min(axes[0].extent, axes[1].extent) >= 16
    if not gpu and axes[0].extent < _SHORT_RUN and axes[1].extent >= 4 * _SHORT_RUN:
        axes[:2] = axes[1], axes[0]

    index = geometry.index_for(device, target.size, operands)
    capacity = geometry.capacity_for(len(axes))
    length, rows, planes = axes[0].extent, axes[1].extent, extent_of(axes[2:])
    origins = [layout.offset for layout in operands]
    box = geometry.packed(device, index, capacity, [planes], origins, axes)
    if tiled:
        return _transposition(device, width, index, box, (length, rows, planes), capacity)

    if gpu:
        widest = max(width, *(leaf.dtype.itemsize for leaf in form.leaves))
        count = 1 if form.cost > 2 * COSTLY else 8 if widest < 4 and form.cost < COSTLY else 4
        if form.inputs >= 5 and widest >= 4:
            # More loads than a thread has registers for would be issued one after another.
            count = min(count, 2)
        steps = None
    else:
        count = RUN
        steps = geometry.unit_steps(axes[0]) if axes[0].strides[0] == 1 else None
    variant = Variant(form, binding.slots, gpu, index, capacity, steps, count)
    kernel = generator.kernel_of(device, variant)
    grid, threadgroup = (-(-length // count), rows, planes), None
    if gpu:
        # A squarer threadgroup shares the cache lines of a transposed input.
        widest = max(8, GROUP_SIZE // power_of_two(rows)) if crossing else GROUP_SIZE
        x, y, z = threadgroup = _threadgroup(kernel, grid, widest)
        grid = -(-grid[0] // x) * x, -(-rows // y) * y, -(-planes // z) * z
    return Plan(kernel, box, binding.buffers, binding.constants, grid, threadgroup, variant)
