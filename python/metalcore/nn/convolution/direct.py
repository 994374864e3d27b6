"""Convolution by its definition. It serves every shape, and suits groups of a few channels."""

from __future__ import annotations

import struct

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import divisor
from metalcore.array.linalg.tiling import divide_up
from metalcore.nn.convolution.problem import Convolution, Rates
from metalcore.nn.epilogue import Epilogue
from metalcore.runtime import Buffer

_STRIP = 4


def objection(conv: Convolution) -> str | None:
    return None


def nanoseconds(conv: Convolution, rates: Rates) -> float:
    depth = conv.taps * conv.channels
    products = conv.pixels * conv.groups * conv.filters * (depth + 4)
    # However few the threads, each has its whole sum to walk.
    alone = 40 * depth if "gpu" in conv.device.features else 0
    return max(products / rates.loose_products, alone) + 1 / rates.dispatches


def convolve(conv: Convolution, x: Array, weight: Array, epilogue: Epilogue, out: Buffer) -> None:
    images, x_offset, x_strides = kernels.strided(x)
    filters, w_offset, w_strides = kernels.strided(weight)
    strips = divide_up(conv.window.across.results, _STRIP)
    how = (
        struct.pack("8q", *x_strides, *w_strides)
        + conv.window.pack()
        + struct.pack(
            "8I", *divisor(strips), *divisor(conv.filters), conv.channels, conv.channels_last
        )
    )
    defines = gemm.numbers_of(conv.device, conv.dtype).defines() | epilogue.activation.defines
    kernel = conv.device.builtin("nn/direct.metal", "conv2d_direct", RESULT_WIDTH=1, **defines)
    plane = strips * conv.window.down.results, conv.groups * conv.filters
    grid = (*(plane[::-1] if conv.channels_last else plane), conv.images)
    result = out, conv.destination.pack(), *epilogue.arguments(images)
    kernel(images, x_offset, filters, w_offset, how, *result, grid=grid)
