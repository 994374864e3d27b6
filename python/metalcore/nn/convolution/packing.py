"""Copies images and filters to the layout with channels last: shaders/nn/repack.metal."""

from __future__ import annotations

from collections.abc import Callable

from metalcore.array.kernels import raw
from metalcore.array.linalg.schedule import divisor, is_aligned
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout, Shape, layout_of, picked
from metalcore.nn.convolution.problem import ConvProblem
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up, round_up
from metalcore.runtime.structs import ShaderStruct

_REPACKING = ShaderStruct("nn/repack.metal", "Repacking")
Packing = Callable[[Buffer], Buffer]


def as_it_is(memory: Buffer) -> Buffer:
    return memory


def moving(x: Layout, strides: Shape | None = None) -> Shape:
    """Its strides, or these, with 0 for the axes of one element."""
    pairs = zip(x.shape, strides or x.strides, strict=True)
    return tuple(stride if size > 1 else 0 for size, stride in pairs)


def repacked(
    conv: ConvProblem, x: Layout, groups: int, width: int, count: int, to: Shape
) -> Packing:
    """To `count` images, with these strides for an image, a row and a column, and each group's
    channels in whole runs of `width`."""
    images, channels, height, breadth = x.shape
    runs = divide_up(channels // groups, width)
    nbytes = count * height * breadth * groups * runs * width * conv.dtype.itemsize
    sizes = images, channels // groups, *divisor(runs), *divisor(breadth)
    how = _REPACKING.pack(*x.strides, to[0], 1, *to[1:], *sizes)
    kernel = conv.device.builtin(
        "nn/repack.metal", "repack", ELEMENT=dtypes.MSL_TYPES[conv.dtype], WIDTH=width
    )

    def repack(source: Buffer) -> Buffer:
        out = raw(conv.device, nbytes)
        kernel(source, x.offset, how, out, grid=(height * breadth, groups * runs, count))
        return out

    return repack


def filters_last(
    conv: ConvProblem, weight: Layout, width: int, channels: int = 0
) -> tuple[Packing, Layout]:
    """As (height, width, channels, filters), with `channels` channels or else their own, and each
    group's filters in whole runs of `width`. A group of one filter is no run of its own."""
    groups = conv.groups if channels else 1
    channels, filters = channels or conv.channels, weight.shape[0] // groups
    line = groups * round_up(filters, width)
    to = line, weight.shape[3] * channels * line, channels * line
    packed = layout_of((line, channels, *weight.shape[2:]), (1, *to), 0)
    if (
        packed.shape == weight.shape
        and moving(weight) == moving(packed)
        and is_aligned(weight.offset, conv.dtype)
    ):
        return as_it_is, layout_of(packed.shape, packed.strides, weight.offset)
    return repacked(conv, picked(weight, (1, 0, 2, 3)), groups, width, channels, to), packed
