"""Convolution by its definition. It serves every shape, and suits groups of a few channels."""

from __future__ import annotations

from collections.abc import Sequence

from metalcore.array.linalg.schedule import divisor
from metalcore.array.linalg.tiling import CPU_RUN
from metalcore.graph.layout import Layout
from metalcore.nn.convolution import depthwise
from metalcore.nn.convolution.problem import Convolve, ConvProblem, ConvRates
from metalcore.runtime import Buffer
from metalcore.runtime.grids import divide_up
from metalcore.runtime.structs import ShaderStruct

_DIRECT = ShaderStruct("nn/direct.metal", "Direct")
_OPERANDS = ShaderStruct("nn/definition.h", "Operands")


def objection(conv: ConvProblem) -> str | None:
    return None


def nanoseconds(conv: ConvProblem, rates: ConvRates) -> float:
    depth = conv.taps * conv.channels
    products = conv.pixels * conv.groups * conv.filters * (depth + 4)
    # However few the threads, each has its whole sum to walk.
    alone = 40 * depth if "gpu" in conv.device.features else 0
    return max(products / rates.loose_products, alone) + 1 / rates.dispatches


def definition(conv: ConvProblem, x: Layout, weight: Layout) -> bytes:
    """The argument with which another algorithm's kernel redoes a sum: shaders/nn/definition.h."""
    sizes = x.offset, weight.offset, conv.channels, conv.filters
    return _OPERANDS.pack(*x.strides, *weight.strides, *sizes)


def rivals(conv: ConvProblem, x: Layout, weight: Layout) -> int:
    return depthwise.rivals(conv, x) if conv.channels == 1 else 0


def plan(conv: ConvProblem, x: Layout, weight: Layout) -> Convolve:
    if conv.channels == 1:
        return depthwise.plan(conv, x, weight)
    adjacent = (
        "wide_vectors" in conv.device.features and x.strides[3] == conv.window.across.stride == 1
    )
    strip = CPU_RUN if adjacent else 4
    strips = divide_up(conv.window.across.results, strip)
    how = _DIRECT(
        x=x.strides,
        w=weight.strides,
        window=conv.window.fields,
        strips=divisor(strips),
        filters=divisor(conv.filters),
        channels=conv.channels,
        by_channel=conv.channels_last,
    )
    kernel = conv.last_kernel("nn/direct.metal", "conv2d_direct", STRIP=strip, ADJACENT=adjacent)
    plane = strips * conv.window.down.results, conv.groups * conv.filters
    grid = (*(plane[::-1] if conv.channels_last else plane), conv.images)
    to, work = conv.destination.pack(), conv.products

    def convolve(images: Buffer, w: Buffer, results: Sequence[object]) -> None:
        kernel(
            images, x.offset, w, weight.offset, how, to, *results, grid=grid, estimated_work=work
        )

    return convolve
