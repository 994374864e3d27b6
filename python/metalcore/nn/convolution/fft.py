"""Convolution as a product of spectra, in float32. Its cost does not grow with the filters' size."""

from __future__ import annotations

import math
import struct

from metalcore.array import fft, kernels
from metalcore.array.core import Array
from metalcore.array.kernels import raw
from metalcore.array.linalg import gemm
from metalcore.array.manipulation import reshape
from metalcore.graph import dtypes
from metalcore.nn.convolution.direct import definition
from metalcore.nn.convolution.problem import Convolution, Rates
from metalcore.nn.epilogue import Epilogue
from metalcore.nn.window import Slide
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up

_SHADER = "nn/spectra.metal"
# A filter's spectrum is as large as an image's, so the filters are taken a portion at a time.
_PORTION_BYTES = 2**27


def _extent(slide: Slide) -> int:
    """Of the padded image, as far as any window reaches."""
    return (slide.results - 1) * slide.stride + slide.reach


def _lengths(conv: Convolution) -> tuple[int, int]:
    """Quick lengths for the transforms, at which no window wraps around."""
    rows, columns = (
        min(odd << ((_extent(slide) - 1) // odd).bit_length() for odd in (1, 3, 5))
        for slide in conv.window
    )
    return rows, columns


def objection(conv: Convolution) -> str | None:
    rows, columns = _lengths(conv)
    if rows * columns <= 2**28:
        return None
    return f"it takes padded images of at most 2**28 pixels, and got {rows} x {columns}"


def nanoseconds(conv: Convolution, rates: Rates) -> float:
    points, pairs = math.prod(_lengths(conv)), conv.channels * conv.filters
    planes = conv.images * (conv.channels + conv.filters) + pairs
    transforms = planes * (32 / rates.bytes + 2 / rates.loose_products)
    products = conv.images * pairs * 2 / rates.loose_products
    return conv.groups * points * (transforms + products) + 30 / rates.dispatches


def _spectra(
    conv: Convolution, x: Array, down: tuple[int, int, int], across: tuple[int, int, int]
) -> Buffer:
    """Of `x` among zeros. For each axis: the extent to fill, the first place and the step."""
    source, offset, strides = kernels.strided(x)
    shape = (*x.shape[:2], down[0], across[0])
    out = raw(conv.device, 4 * math.prod(shape))
    how = struct.pack("7i", x.shape[2], *down[1:], x.shape[3], *across[1:], across[0])
    spread = conv.device.builtin(_SHADER, "spectra_spread", **_defines(conv))
    spread(
        source,
        offset,
        struct.pack("4q", *strides),
        how,
        out,
        grid=(down[0] * across[0], shape[1], shape[0]),
    )
    return kernels.reading(fft.rfft2(kernels.adopt(out, dtypes.float32, shape), _lengths(conv)))


def _defines(conv: Convolution) -> dict[str, object]:
    return gemm.numbers_of(conv.device, conv.dtype).defines() | {"RESULT_WIDTH": 1}


def convolve(conv: Convolution, x: Array, weight: Array, epilogue: Epilogue, out: Buffer) -> None:
    device, groups, lengths = conv.device, conv.groups, _lengths(conv)
    half = lengths[0], lengths[1] // 2 + 1
    multiply = device.builtin(
        _SHADER, "spectra_multiply", ELEMENT="float", RESULT="float", RESULT_WIDTH=1
    )
    finish = device.builtin(
        _SHADER, "spectra_results", **_defines(conv), **epilogue.activation.defines
    )
    images = _spectra(conv, x, *((_extent(slide), slide.padding, 1) for slide in conv.window))
    grouped = reshape(weight, (groups, conv.filters, *weight.shape[1:]))
    operands = definition(conv, x, weight)
    plane_bytes = 8 * math.prod(half)
    most = max(1, _PORTION_BYTES // (groups * max(conv.channels, conv.images) * plane_bytes))
    for first in range(0, conv.filters, most):
        count = min(most, conv.filters - first)
        some = reshape(grouped[:, first : first + count], (groups * count, *weight.shape[1:]))
        filters = _spectra(conv, some, *((slide.reach, 0, slide.dilation) for slide in conv.window))
        portion = struct.pack("7I", groups, conv.channels, count, first, conv.filters, *lengths)
        products = raw(device, conv.images * groups * count * plane_bytes)
        multiply(
            images,
            filters,
            products,
            portion,
            grid=(math.prod(half), groups * divide_up(count, 4), conv.images),
        )
        spectra = kernels.adopt(products, dtypes.complex64, (conv.images * groups * count, *half))
        sums = kernels.reading(fft.irfft2(spectra, lengths))
        result = out, conv.destination.pack(), *epilogue.arguments(sums)
        finish(
            sums,
            portion,
            conv.window.pack(),
            *operands,
            *result,
            grid=(conv.window.results, groups * count, conv.images),
        )
