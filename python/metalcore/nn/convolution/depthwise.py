"""The definition, for groups of one channel: shaders/nn/depthwise.metal."""

from __future__ import annotations

import math
from collections.abc import Sequence

from metalcore.array.linalg.schedule import divisor, is_aligned
from metalcore.graph.layout import Layout, Shape
from metalcore.nn.convolution.packing import filters_last
from metalcore.nn.convolution.problem import Convolve, Problem
from metalcore.nn.window import Slide, Window
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up
from metalcore.runtime.structs import ShaderStruct

_SHADER = "nn/depthwise.metal"
_DEPTHWISE = ShaderStruct(_SHADER, "Depthwise")
_MOST_TAPS = 7
_CPU_LANES = 8


def _channels_at_once(conv: Problem, x: Layout) -> int:
    if not (conv.channels_last and conv.filters == x.strides[1] == 1):
        return 1
    common = math.gcd(conv.groups, x.strides[0], *x.strides[2:]) * is_aligned(x.offset, conv.dtype)
    widths = (_CPU_LANES, 4) if "wide_vectors" in conv.device.features else (4,)
    return next((width for width in widths if common and common % width == 0), 1)


def _sizes(conv: Problem, down: Slide, across: Slide, lanes: int) -> dict[str, int]:
    whole = down.dilation == 1 and down.stride <= 2 and 1 < down.window <= _MOST_TAPS
    return {
        "STRIP": 7 if down.results % 7 == 0 else 8 if down.results > 4 else 4,
        "TAPS": down.window if whole else 1,
        "STRIDE": down.stride if whole else 1,
        "COLUMNS": 3 if across.window == 3 and "gpu" in conv.device.features else 0,
    }


def plan(conv: Problem, x: Layout, weight: Layout) -> Convolve:
    lanes = width = _channels_at_once(conv, x)
    filters, weight = filters_last(conv, weight, lanes) if lanes > 1 else (lambda w: w, weight)
    by_pixel = lanes == 1 and "wide_vectors" in conv.device.features
    lanes = _CPU_LANES if by_pixel else lanes
    # The strips of a single row run along it, unless its pixels are the ones that lie together.
    turned = conv.window.down.results == 1 and conv.channels_last and not by_pixel
    down, across = conv.window[::-1] if turned else conv.window

    def strides(layout: Layout) -> Shape:
        return *layout.strides[:2], *layout.strides[2:][:: -1 if turned else 1]

    sizes = _sizes(conv, down, across, lanes)
    runs = divide_up(across.results, lanes if by_pixel else 1)
    how = _DEPTHWISE(
        x=strides(x),
        w=strides(weight),
        window=Window(down, across).fields,
        runs=divisor(runs),
        filters=divisor(conv.filters),
        row_step=1 if turned else across.results,
        column_step=down.results if turned else 1,
        by_channel=conv.channels_last,
    )
    kernel = conv.last_kernel(
        _SHADER, "conv2d_depthwise", width, LANES=lanes, BY_PIXEL=by_pixel, **sizes
    )
    plane = runs * divide_up(down.results, sizes["STRIP"]), conv.groups * conv.filters // width
    grid = (*(plane[::-1] if conv.channels_last else plane), conv.images)
    to = conv.destination.pack()

    def convolve(images: Buffer, w: Buffer, results: Sequence[object]) -> None:
        kernel(images, x.offset, filters(w), weight.offset, how, to, *results, grid=grid)

    return convolve
