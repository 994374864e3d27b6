"""The definition, for groups of one channel: shaders/nn/depthwise.metal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from metalcore.array.linalg.schedule import divisor, is_aligned
from metalcore.graph.layout import Layout, Shape
from metalcore.nn.convolution.packing import as_it_is, filters_last
from metalcore.nn.convolution.problem import Convolve, ConvProblem
from metalcore.nn.window import Window
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up
from metalcore.runtime.structs import ShaderStruct

_SHADER = "nn/depthwise.metal"
_DEPTHWISE = ShaderStruct(_SHADER, "Depthwise")
_MOST_TAPS = 7
_CPU_LANES = 8
_LEAST_TUNED = 1 << 23


class _Form(NamedTuple):
    """A thread's part of the results. All forms sum in the same order."""

    channels: int
    strip: int
    unrolled: bool
    """Whether the loop across the window is."""


def _turned(conv: ConvProblem) -> bool:
    """The strips of a single row run along it, unless its pixels are the ones that lie together."""
    return conv.window.down.results == 1 and conv.channels_last


def _forms(conv: ConvProblem, x: Layout) -> list[_Form]:
    """The likeliest to be fastest first."""
    down, across = conv.window[::-1] if _turned(conv) else conv.window
    together = conv.channels_last and conv.filters == x.strides[1] == 1
    whole = together and is_aligned(x.offset, conv.dtype)
    common = math.gcd(conv.groups, x.strides[0], *x.strides[2:]) if whole else 1
    four, eight = (4 if common % 4 == 0 else 1), common % 8 == 0
    long = 7 if down.results % 7 == 0 else 8 if down.results > 4 else 4 if down.results > 1 else 1
    if "gpu" not in conv.device.features:
        return [
            _Form(
                _CPU_LANES if eight and "wide_vectors" in conv.device.features else four,
                long,
                False,
            )
        ]
    widest, small = 8 if eight and conv.dtype.itemsize == 2 else four, across.window <= 3
    forms = [(four, long, small), (widest, 4, small), (widest, long, False), (four, 4, small)]
    return list(dict.fromkeys(_Form(*form) for form in forms))


def rivals(conv: ConvProblem, x: Layout) -> int:
    return len(_forms(conv, x)) - 1 if conv.products >= _LEAST_TUNED else 0


def plan(conv: ConvProblem, x: Layout, weight: Layout) -> Convolve:
    forms = _forms(conv, x)
    width, strip, unrolled = forms[min(conv.rival, len(forms) - 1)]
    filters, weight = filters_last(conv, weight, width) if width > 1 else (as_it_is, weight)
    by_pixel = not conv.channels_last and "wide_vectors" in conv.device.features
    lanes, turned = _CPU_LANES if by_pixel else width, _turned(conv)
    down, across = conv.window[::-1] if turned else conv.window

    def strides(layout: Layout) -> Shape:
        return *layout.strides[:2], *layout.strides[2:][:: -1 if turned else 1]

    whole = down.dilation == 1 and down.stride <= 2 and 1 < down.window <= _MOST_TAPS
    sizes = {
        "STRIP": strip,
        "TAPS": down.window if whole else 1,
        "STRIDE": down.stride if whole else 1,
        "COLUMNS": across.window if unrolled else 0,
    }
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
    plane = runs * divide_up(down.results, strip), conv.groups * conv.filters // width
    grid = (*(plane[::-1] if conv.channels_last else plane), conv.images)
    to = conv.destination.pack()
    launch: dict[str, Any] = {"grid": grid, "estimated_work": conv.products}

    def convolve(images: Buffer, w: Buffer, results: Sequence[object]) -> None:
        kernel(images, x.offset, filters(w), weight.offset, how, to, *results, **launch)

    return convolve
