"""Convolution as a matrix product whose left operand, the patches, is gathered as it is read.

The kernel reads 16 bytes at a time, from images with their channels last and from filters laid out
as (height, width, channels, filters). Others are first copied into those layouts.
"""

from __future__ import annotations

import math
import struct
from functools import lru_cache

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.kernels import raw
from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import (
    LARGEST_AXIS,
    Layout,
    Schedule,
    divisor,
    is_aligned,
    problem_of,
)
from metalcore.array.linalg.tiling import CPU_RUN, Access
from metalcore.array.manipulation import permute_dims
from metalcore.graph import dtypes
from metalcore.graph.layout import Shape
from metalcore.nn.convolution.problem import Convolution, Rates
from metalcore.nn.epilogue import Activation, Epilogue, no_epilogue
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up, round_up


def _widths(conv: Convolution) -> tuple[int, int]:
    """Elements in a run of the images, and of the filters."""
    most = 16 // conv.dtype.itemsize
    if "wide_vectors" in conv.device.features and conv.channels % CPU_RUN == 0:
        return CPU_RUN, most
    return 4 if conv.channels <= 4 else most, most


def _padded(conv: Convolution) -> tuple[int, int]:
    """A group's channels and filters, as whole runs."""
    left, right = _widths(conv)
    return round_up(conv.channels, left), round_up(conv.filters, right)


def _image_size(conv: Convolution) -> int:
    return conv.window.down.size * conv.window.across.size * conv.groups * _padded(conv)[0]


def objection(conv: Convolution) -> str | None:
    size = max(_image_size(conv), conv.taps * _padded(conv)[0], 4 * conv.groups * _padded(conv)[1])
    return (
        f"it takes images and filters of under 2**31 elements, and got {size}"
        if size > LARGEST_AXIS
        else None
    )


def nanoseconds(conv: Convolution, rates: Rates) -> float:
    depth = round_up(conv.taps * _padded(conv)[0], 16)
    products = conv.pixels * conv.groups * round_up(conv.filters, rates.columns) * (depth + 32)
    rate = rates.float_products if conv.dtype.itemsize == 4 else rates.half_products
    copied = 0 if conv.channels_last else conv.images * _image_size(conv)
    return products / rate + 2 * copied * conv.dtype.itemsize / rates.bytes + 2 / rates.dispatches


def pack_filters(weight: Array) -> Array:
    """A copy, of the same shape, in the layout that needs no copy on each call."""
    return permute_dims(permute_dims(weight, (2, 3, 1, 0)).copy(), (3, 2, 0, 1))


def _repack(x: Array, groups: int, width: int, count: int, to: Shape) -> Buffer:
    """`count` images with channels last, and these strides for an image, a row and a column."""
    source, offset, strides = kernels.strided(x)
    images, channels, height, breadth = x.shape
    runs = divide_up(channels // groups, width)
    out = raw(x.device, count * height * breadth * groups * runs * width * x.dtype.itemsize)
    sizes = images, channels // groups, *divisor(runs), *divisor(breadth)
    how = struct.pack("8q8I", *strides, to[0], 1, *to[1:], *sizes)
    kernel = x.device.builtin(
        "nn/repack.metal", "repack", ELEMENT=dtypes.MSL_TYPES[x.dtype], WIDTH=width
    )
    kernel(source, offset, how, out, grid=(height * breadth, groups * runs, count))
    return out


def _moving(x: Array, strides: Shape) -> Shape:
    return tuple(stride if size > 1 else 0 for size, stride in zip(x.shape, strides, strict=True))


def _images(conv: Convolution, x: Array) -> tuple[Buffer, int, Shape]:
    """The memory, the first element, and the strides of an image, a row and a column."""
    buffer, offset, strides = kernels.strided(x)
    image, channel, row, column = _moving(x, strides)
    width, (height, breadth) = _widths(conv)[0], x.shape[2:]
    if (
        channel == 1
        and math.gcd(conv.channels, image, row, column) % width == 0
        and is_aligned(offset, x.dtype)
        and height * abs(row) + breadth * abs(column) + x.shape[1] <= LARGEST_AXIS
    ):
        return buffer, offset, (image, row, column)
    pixel = conv.groups * _padded(conv)[0]
    to = height * breadth * pixel, breadth * pixel, pixel
    return _repack(x, conv.groups, width, conv.images, to), 0, to


def _filters(conv: Convolution, weight: Array) -> tuple[Buffer, int]:
    buffer, offset, strides = kernels.strided(weight)
    channels, filters = _padded(conv)
    line = conv.groups * filters
    to = line, weight.shape[3] * channels * line, channels * line
    if (
        (channels, filters) == (conv.channels, conv.filters)
        and _moving(weight, strides) == _moving(weight, (1, *to))
        and is_aligned(offset, weight.dtype)
    ):
        return buffer, offset
    return _repack(
        permute_dims(weight, (1, 0, 2, 3)), conv.groups, _widths(conv)[1], channels, to
    ), 0


@lru_cache(maxsize=1024)
def _plan(conv: Convolution, activation: Activation) -> tuple[Schedule, bytes, bytes]:
    """The schedule, a `Gather` less its strides, and the filters' layout."""
    (left, right), (channels, filters) = _widths(conv), _padded(conv)
    numbers = gemm.numbers_of(conv.device, conv.dtype)
    sizes = conv.pixels, conv.filters, conv.taps * channels, conv.groups
    problem = problem_of(numbers, sizes, Access(True, left), Access(False, right), gathered=True)
    schedule = Schedule(
        conv.device,
        "nn/layers.metal",
        "conv2d_im2col",
        numbers,
        problem,
        (conv.groups,),
        conv.destination,
        activation.defines,
    )
    divisors = struct.pack("6I", *divisor(channels), *divisor(conv.window.across.window))
    return (
        schedule,
        conv.window.pack() + divisors,
        Layout(1, conv.groups * filters, (filters,)).pack(),
    )


def convolve(conv: Convolution, x: Array, weight: Array, epilogue: Epilogue, out: Buffer) -> None:
    run, gather, layout = _plan(conv, epilogue.activation)
    images, offset, strides = _images(conv, x)
    operands = (
        images,
        offset,
        struct.pack("q2i", *strides) + gather,
        *_filters(conv, weight),
        layout,
    )
    run(operands, out, epilogue.arguments(images), no_epilogue(images))
