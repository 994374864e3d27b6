"""Convolution by its definition. It serves every shape, and suits groups of a few channels."""

from __future__ import annotations

import math
import struct

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import divisor, is_aligned
from metalcore.array.linalg.tiling import CPU_RUN
from metalcore.array.manipulation import permute_dims
from metalcore.nn.convolution.problem import Convolution, Rates
from metalcore.nn.epilogue import Epilogue
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up


def objection(conv: Convolution) -> str | None:
    return None


def nanoseconds(conv: Convolution, rates: Rates) -> float:
    depth = conv.taps * conv.channels
    products = conv.pixels * conv.groups * conv.filters * (depth + 4)
    # However few the threads, each has its whole sum to walk.
    alone = 40 * depth if "gpu" in conv.device.features else 0
    return max(products / rates.loose_products, alone) + 1 / rates.dispatches


def definition(conv: Convolution, x: Array, weight: Array) -> tuple[Buffer, Buffer, bytes]:
    """The arguments with which another algorithm's kernel redoes a sum: shaders/nn/definition.h."""
    images, x_offset, x_strides = kernels.strided(x)
    filters, w_offset, w_strides = kernels.strided(weight)
    sizes = x_offset, w_offset, conv.channels, conv.filters
    return images, filters, struct.pack("10q2I", *x_strides, *w_strides, *sizes)


def _depthwise(conv: Convolution, x: Array, weight: Array, epilogue: Epilogue, out: Buffer) -> bool:
    """Runs the kernel that takes several channels at once, if it serves these layouts."""
    images, offset, strides = kernels.strided(x)
    common = math.gcd(conv.groups, strides[0], *strides[2:])
    if common % 4 or strides[1] != 1 or not is_aligned(offset, conv.dtype):
        return False
    width = CPU_RUN if "wide_vectors" in conv.device.features and common % CPU_RUN == 0 else 4
    filters = kernels.reading(permute_dims(weight, (2, 3, 1, 0)), align=16)
    defines = gemm.numbers_of(conv.device, conv.dtype).defines() | epilogue.activation.defines
    kernel = conv.device.builtin(
        "nn/depthwise.metal", "conv2d_depthwise", RESULT_WIDTH=width, **defines
    )
    operands = images, offset, struct.pack("4q", *strides), filters, conv.window.pack()
    result = out, conv.destination.pack(), *epilogue.arguments(images)
    kernel(*operands, *result, grid=(conv.groups // width, conv.pixels))
    return True


def convolve(conv: Convolution, x: Array, weight: Array, epilogue: Epilogue, out: Buffer) -> None:
    alone = conv.channels == conv.filters == 1
    if alone and conv.channels_last and _depthwise(conv, x, weight, epilogue, out):
        return
    images, x_offset, x_strides = kernels.strided(x)
    adjacent = (
        "wide_vectors" in conv.device.features and x_strides[3] == conv.window.across.stride == 1
    )
    strip = CPU_RUN if adjacent else 4
    filters, w_offset, w_strides = kernels.strided(weight)
    strips = divide_up(conv.window.across.results, strip)
    how = (
        struct.pack("8q", *x_strides, *w_strides)
        + conv.window.pack()
        + struct.pack(
            "8I", *divisor(strips), *divisor(conv.filters), conv.channels, conv.channels_last
        )
    )
    defines = gemm.numbers_of(conv.device, conv.dtype).defines() | epilogue.activation.defines
    kernel = conv.device.builtin(
        "nn/direct.metal",
        "conv2d_direct",
        RESULT_WIDTH=1,
        STRIP=strip,
        ADJACENT=adjacent,
        **defines,
    )
    plane = strips * conv.window.down.results, conv.groups * conv.filters
    grid = (*(plane[::-1] if conv.channels_last else plane), conv.images)
    result = out, conv.destination.pack(), *epilogue.arguments(images)
    kernel(images, x_offset, filters, w_offset, how, *result, grid=grid)
