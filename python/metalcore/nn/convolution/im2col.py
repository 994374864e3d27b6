"""Convolution as a matrix product whose left operand, the patches, is gathered as it is read.

The kernel reads 16 bytes at a time, from images with their channels last, and from filters with
their channels or their filters last. Others are first copied into such layouts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from metalcore.array.core import Array
from metalcore.array.linalg import gemm, tiling
from metalcore.array.linalg.schedule import (
    LARGEST_AXIS,
    GemmSchedule,
    Operand,
    divisor,
    is_aligned,
    problem_of,
)
from metalcore.array.linalg.tiling import CPU_RUN, Access
from metalcore.array.manipulation import permute_dims
from metalcore.graph.layout import Layout, Shape
from metalcore.nn.convolution import pointwise
from metalcore.nn.convolution.packing import Packing, as_it_is, filters_last, moving, repacked
from metalcore.nn.convolution.problem import Convolve, ConvProblem, ConvRates
from metalcore.runtime import Buffer
from metalcore.runtime.grids import round_up
from metalcore.runtime.structs import ShaderStruct

_GATHER = ShaderStruct("nn/patches.h", "Gather")


def _widths(conv: ConvProblem) -> tuple[int, int]:
    """Elements in a run of the images, and of the filters."""
    most = 16 // conv.dtype.itemsize
    if "wide_vectors" in conv.device.features and conv.channels % CPU_RUN == 0:
        return CPU_RUN, most
    return 4 if conv.channels <= 4 else most, most


def _padded(conv: ConvProblem) -> tuple[int, int]:
    """A group's channels and filters, as whole runs."""
    left, right = _widths(conv)
    return round_up(conv.channels, left), round_up(conv.filters, right)


def _image_size(conv: ConvProblem) -> int:
    return conv.window.down.size * conv.window.across.size * conv.groups * _padded(conv)[0]


def objection(conv: ConvProblem) -> str | None:
    size = max(_image_size(conv), conv.taps * _padded(conv)[0], 4 * conv.groups * _padded(conv)[1])
    return (
        f"it takes images and filters of under 2**31 elements, and got {size}"
        if size > LARGEST_AXIS
        else None
    )


def nanoseconds(conv: ConvProblem, rates: ConvRates) -> float:
    depth = round_up(conv.taps * _padded(conv)[0], 16)
    products = conv.pixels * conv.groups * round_up(conv.filters, rates.columns) * (depth + 32)
    rate = rates.float_products if conv.dtype.itemsize == 4 else rates.half_products
    copied = 0 if conv.channels_last else conv.images * _image_size(conv)
    return products / rate + 2 * copied * conv.dtype.itemsize / rates.bytes + 2 / rates.dispatches


def pack_filters(weight: Array) -> Array:
    """A copy, of the same shape, in the layout that needs no copy on each call."""
    return permute_dims(permute_dims(weight, (2, 3, 1, 0)).copy(), (3, 2, 0, 1))


def _images(conv: ConvProblem, x: Layout) -> tuple[Packing, int, Shape]:
    """With the first element, and the strides of an image, a row and a column."""
    image, channel, row, column = moving(x)
    width, (height, breadth) = _widths(conv)[0], x.shape[2:]
    if (
        channel == 1
        and math.gcd(conv.channels, image, row, column) % width == 0
        and is_aligned(x.offset, conv.dtype)
        and height * abs(row) + breadth * abs(column) + x.shape[1] <= LARGEST_AXIS
    ):
        return as_it_is, x.offset, (image, row, column)
    pixel = conv.groups * _padded(conv)[0]
    to = height * breadth * pixel, breadth * pixel, pixel
    return repacked(conv, x, conv.groups, width, conv.images, to), 0, to


def _filters(conv: ConvProblem, weight: Layout) -> tuple[Packing, int, Operand, Access]:
    """With the first element. Filters whose channels are last are read as they lie."""
    width, (channels, filters) = _widths(conv)[1], _padded(conv)
    depth = conv.taps * channels
    by_depth = depth, 1, weight.shape[3] * channels, channels
    if (
        channels == conv.channels
        and depth % width == 0
        and moving(weight) == moving(weight, by_depth)
        and is_aligned(weight.offset, conv.dtype)
    ):
        rows = Operand(depth, 1, (conv.filters * depth,))
        return as_it_is, weight.offset, rows, Access(True, width)
    pack, packed = filters_last(conv, weight, width, channels)
    return pack, packed.offset, Operand(1, packed.shape[0], (filters,)), Access(False, width)


def _product(conv: ConvProblem, right: Access) -> tiling.GemmProblem:
    sizes = conv.pixels, conv.filters, conv.taps * _padded(conv)[0], conv.groups
    found = problem_of(conv.numbers, sizes, Access(True, _widths(conv)[0]), right, gathered=True)
    return found._replace(rival=conv.rival)


def rivals(conv: ConvProblem, x: Layout, weight: Layout) -> int:
    if plain := pointwise.product(conv, x, weight):
        return gemm.rivals(conv.device, *plain)
    return tiling.rivals(conv.device, _product(conv, _filters(conv, weight)[3]))


def plan(conv: ConvProblem, x: Layout, weight: Layout) -> Convolve:
    if plain := pointwise.product(conv, x, weight):
        return pointwise.plan(conv, x, weight, plain)
    pack_weights, w_offset, filters, right = _filters(conv, weight)
    run = GemmSchedule(
        conv.device,
        "nn/im2col.metal",
        "conv2d_im2col",
        conv.numbers,
        _product(conv, right),
        (conv.groups,),
        conv.destination,
        conv.epilogue,
    )
    pack_images, x_offset, strides = _images(conv, x)
    gather = _GATHER(
        image_stride=strides[0],
        row_stride=strides[1],
        column_stride=strides[2],
        window=conv.window.fields,
        channels=divisor(_padded(conv)[0]),
        window_columns=divisor(conv.window.across.window),
    )
    weights = filters.pack()

    def convolve(images: Buffer, w: Buffer, results: Sequence[object]) -> None:
        run((pack_images(images), x_offset, gather, pack_weights(w), w_offset, weights), results)

    return convolve
