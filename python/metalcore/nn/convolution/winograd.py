"""Winograd's F(4 x 4, 3 x 3): a quarter of the multiplications, for three more passes, in float32."""

from __future__ import annotations

from collections.abc import Sequence

from metalcore.array.kernels import raw
from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import Operand, divisor
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout
from metalcore.nn.convolution.direct import definition
from metalcore.nn.convolution.problem import Convolve, ConvProblem, ConvRates
from metalcore.nn.window import IMAGES
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up, round_up
from metalcore.runtime.structs import ShaderStruct

_SHADER = "nn/winograd.metal"
_TILING = ShaderStruct(_SHADER, "Tiling")
_POINTS = 36


def _tiles(conv: ConvProblem) -> tuple[int, int]:
    return divide_up(conv.window.down.results, 4), divide_up(conv.window.across.results, 4)


def objection(conv: ConvProblem) -> str | None:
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


def nanoseconds(conv: ConvProblem, rates: ConvRates) -> float:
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


def rivals(conv: ConvProblem, x: Layout, weight: Layout) -> int:
    return 0


def plan(conv: ConvProblem, x: Layout, weight: Layout) -> Convolve:
    device, groups, channels, filters = conv.device, conv.groups, conv.channels, conv.filters
    rows, columns = _tiles(conv)
    tiles, all_channels, all_filters = (
        conv.images * rows * columns,
        groups * channels,
        groups * filters,
    )
    tiling = _TILING(window=conv.window.fields, rows=divisor(rows), columns=divisor(columns))
    defines = gemm.numbers_of(device, conv.dtype).defines() | {"RESULT_WIDTH": 1}
    of_images = device.builtin(_SHADER, "winograd_images", **defines)
    of_filters = device.builtin(_SHADER, "winograd_filters", **defines)
    x_strides, w_strides = (IMAGES.pack(*each.strides) for each in (x, weight))
    first = int(groups == 1)  # With one batch axis, the vendor can serve it.
    multiply = gemm.plan(
        device,
        gemm.numbers_of(device, dtypes.float32),
        (tiles, filters, channels),
        (groups, _POINTS)[first:],
        Operand(all_channels, 1, (channels, tiles * all_channels)[first:]),
        Operand(1, all_filters, (filters, channels * all_filters)[first:]),
    )
    finish = conv.last_kernel(_SHADER, "winograd_results")
    how = definition(conv, x, weight), conv.destination.pack()
    sizes = tiles * all_channels, channels * all_filters, tiles * all_filters

    def convolve(images: Buffer, w: Buffer, results: Sequence[object]) -> None:
        left, right, products = (raw(device, 4 * _POINTS * size) for size in sizes)
        of_images(images, x.offset, x_strides, tiling, left, grid=(all_channels, tiles))
        of_filters(w, weight.offset, w_strides, right, grid=(all_filters, channels))
        multiply(left, 0, right, 0, [products])
        finish(products, tiling, images, w, *how, *results, grid=(filters, tiles, groups))

    return convolve
