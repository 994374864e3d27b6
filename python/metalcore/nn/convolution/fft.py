"""Convolution as a product of spectra, in float32. Its cost does not grow with the filters' size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from metalcore.array.fft.fourier import Fourier
from metalcore.array.kernels import raw
from metalcore.array.linalg import gemm
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout, dense, layout_of
from metalcore.nn.convolution.direct import definition
from metalcore.nn.convolution.problem import Convolve, ConvProblem, ConvRates
from metalcore.nn.window import IMAGES, Slide
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up
from metalcore.runtime.structs import ShaderStruct

_SHADER = "nn/spectra.metal"
_SPREADS = ShaderStruct(_SHADER, "Spreads")
_PORTION = ShaderStruct(_SHADER, "Portion")
# A filter's spectrum is as large as an image's, so the filters are taken a portion at a time.
_PORTION_BYTES = 2**27


def _extent(slide: Slide) -> int:
    """Of the padded image, as far as any window reaches."""
    return (slide.results - 1) * slide.stride + slide.reach


def _lengths(conv: ConvProblem) -> tuple[int, int]:
    """Quick lengths for the transforms, at which no window wraps around."""
    rows, columns = (
        min(odd << ((_extent(slide) - 1) // odd).bit_length() for odd in (1, 3, 5))
        for slide in conv.window
    )
    return rows, columns


def objection(conv: ConvProblem) -> str | None:
    rows, columns = _lengths(conv)
    if rows * columns <= 2**28:
        return None
    return f"it takes padded images of at most 2**28 pixels, and got {rows} x {columns}"


def nanoseconds(conv: ConvProblem, rates: ConvRates) -> float:
    points, pairs = math.prod(_lengths(conv)), conv.channels * conv.filters
    planes = conv.images * (conv.channels + conv.filters) + pairs
    transforms = planes * (32 / rates.bytes + 2 / rates.loose_products)
    products = conv.images * pairs * 2 / rates.loose_products
    return conv.groups * points * (transforms + products) + 30 / rates.dispatches


def _transform(
    conv: ConvProblem, planes: int, source: tuple[int, int], inverse: bool
) -> Callable[[Buffer], Buffer]:
    """From real planes of size `source` to their spectra, or back."""
    rows, columns = _lengths(conv)
    if inverse:
        op = Fourier(dtypes.complex64, (1, 2), (rows, columns), "to real", True, "backward")
    else:
        op = Fourier(dtypes.float32, (2, 1), (columns, rows), "from real", False, "backward")
    launch = op.launcher(conv.device, [dense((planes, *source))])
    nbytes = planes * rows * (4 * columns if inverse else 8 * (columns // 2 + 1))

    def transform(memory: Buffer) -> Buffer:
        out = raw(conv.device, nbytes)
        launch([memory, out], bytearray())
        return out

    return transform


def _spectra(
    conv: ConvProblem, x: Layout, down: tuple[int, int, int], across: tuple[int, int, int]
) -> Callable[[Buffer], Buffer]:
    """Of `x`, (groups, outer, inner, rows, columns), among zeros. For each of the last two axes:
    the extent to fill, the first place and the step."""
    groups, outer, inner, rows, columns = x.shape
    how = _SPREADS(
        group=x.strides[0],
        group_size=outer,
        down=(rows, *down[1:]),
        across=(columns, *across[1:]),
        columns=across[0],
    )
    strides = IMAGES.pack(*x.strides[1:])
    defines = gemm.numbers_of(conv.device, conv.dtype).defines() | {"RESULT_WIDTH": 1}
    spread = conv.device.builtin(_SHADER, "spectra_spread", **defines)
    grid = down[0] * across[0], inner, groups * outer
    transform = _transform(conv, groups * outer * inner, (down[0], across[0]), inverse=False)

    def spectra(source: Buffer) -> Buffer:
        planes = raw(conv.device, 4 * math.prod(grid))
        spread(source, x.offset, strides, how, planes, grid=grid)
        return transform(planes)

    return spectra


def rivals(conv: ConvProblem, x: Layout, weight: Layout) -> int:
    return 0


def plan(conv: ConvProblem, x: Layout, weight: Layout) -> Convolve:
    device, groups, lengths = conv.device, conv.groups, _lengths(conv)
    half = lengths[0], lengths[1] // 2 + 1
    multiply = device.builtin(
        _SHADER, "spectra_multiply", ELEMENT="float", RESULT="float", RESULT_WIDTH=1
    )
    finish = conv.last_kernel(_SHADER, "spectra_results")
    batch = layout_of((1, *x.shape), (0, *x.strides), x.offset)
    of_images = _spectra(conv, batch, *((_extent(s), s.padding, 1) for s in conv.window))
    window, how = conv.window.pack(), (definition(conv, x, weight), conv.destination.pack())
    plane_bytes, step = 8 * math.prod(half), weight.strides[0]
    most = max(1, _PORTION_BYTES // (groups * max(conv.channels, conv.images) * plane_bytes))
    portions = []
    for first in range(0, conv.filters, most):
        count = min(most, conv.filters - first)
        some = layout_of(
            (groups, count, *weight.shape[1:]),
            (conv.filters * step, *weight.strides),
            weight.offset + first * step,
        )
        portions.append(
            (
                count,
                _PORTION.pack(groups, conv.channels, count, first, conv.filters, *lengths),
                _spectra(conv, some, *((s.reach, 0, s.dilation) for s in conv.window)),
                _transform(conv, conv.images * groups * count, half, inverse=True),
            )
        )

    def convolve(images: Buffer, w: Buffer, results: Sequence[object]) -> None:
        spectra = of_images(images)
        for count, portion, of_filters, back in portions:
            products = raw(device, conv.images * groups * count * plane_bytes)
            grid = math.prod(half), groups * divide_up(count, 4), conv.images
            multiply(spectra, of_filters(w), products, portion, grid=grid)
            grid = conv.window.results, groups * count, conv.images
            finish(back(products), portion, window, images, w, *how, *results, grid=grid)

    return convolve
