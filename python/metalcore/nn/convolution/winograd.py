"""Winograd's F(4 x 4, 3 x 3): a quarter of the multiplications, for three more passes, in float32."""

from __future__ import annotations

import struct

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.kernels import raw
from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import Layout, divisor
from metalcore.graph import dtypes
from metalcore.nn.convolution.direct import definition
from metalcore.nn.convolution.problem import Convolution, Rates
from metalcore.nn.epilogue import Epilogue
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up, round_up

_SHADER = "nn/winograd.metal"
_POINTS = 36


def _tiles(conv: Convolution) -> tuple[int, int]:
    return divide_up(conv.window.down.results, 4), divide_up(conv.window.across.results, 4)


def objection(conv: Convolution) -> str | None:
    down, across = conv.window
    got = (
        (down.window, across.window),
        (down.stride, across.stride),
        (down.dilation, across.dilation),
    )
    if got == ((3, 3), (1, 1), (1, 1)):
        return None
    return "it takes 3 x 3 filters with stride 1 and dilation 1, and got filters {}, stride {} and dilation {}".format(
        *got
    )


def nanoseconds(conv: Convolution, rates: Rates) -> float:
    rows, columns = _tiles(conv)
    tiles, matrices = conv.images * rows * columns, _POINTS * conv.groups
    products = (
        round_up(tiles, rates.columns)
        * round_up(conv.filters, rates.columns)
        * (conv.channels + 32)
    )
    moved = tiles * (conv.channels + conv.filters) + conv.channels * conv.filters
    return (
        matrices * (products / rates.float_products + 12 * moved / rates.bytes)
        + 4 / rates.dispatches
    )


def convolve(conv: Convolution, x: Array, weight: Array, epilogue: Epilogue, out: Buffer) -> None:
    device, groups, channels, filters = conv.device, conv.groups, conv.channels, conv.filters
    rows, columns = _tiles(conv)
    tiles, all_channels, all_filters = (
        conv.images * rows * columns,
        groups * channels,
        groups * filters,
    )
    tiling = conv.window.pack() + struct.pack("6I", *divisor(rows), *divisor(columns))
    defines = gemm.numbers_of(device, conv.dtype).defines() | {"RESULT_WIDTH": 1}

    def transform(name: str, array: Array, grid: tuple[int, int], *how: bytes) -> Buffer:
        source, offset, strides = kernels.strided(array)
        result = raw(device, 4 * _POINTS * grid[0] * grid[1])
        kernel = device.builtin(_SHADER, name, **defines)
        kernel(source, offset, struct.pack("4q", *strides), *how, result, grid=grid)
        return result

    left = transform("winograd_images", x, (all_channels, tiles), tiling)
    right = transform("winograd_filters", weight, (all_filters, channels))
    products = raw(device, 4 * _POINTS * tiles * all_filters)
    first = int(groups == 1)  # With one batch axis, the vendor can serve it.
    multiply = gemm.plan(
        device,
        gemm.numbers_of(device, dtypes.float32),
        (tiles, filters, channels),
        (groups, _POINTS)[first:],
        Layout(all_channels, 1, (channels, tiles * all_channels)[first:]),
        Layout(1, all_filters, (filters, channels * all_filters)[first:]),
    )
    multiply(left, 0, right, 0, products)
    finish = device.builtin(_SHADER, "winograd_results", **defines, **epilogue.activation.defines)
    result = out, conv.destination.pack(), *epilogue.arguments(products)
    finish(products, tiling, *definition(conv, x, weight), *result, grid=(filters, tiles, groups))
