"""Filters of one tap, which need no gathering: a plain product of the operands as they lie."""

from __future__ import annotations

from typing import NamedTuple

from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import Numbers, Operand, is_aligned
from metalcore.graph.layout import Layout, Shape
from metalcore.nn.convolution.packing import moving
from metalcore.nn.convolution.problem import Convolve, ConvProblem
from metalcore.nn.window import Slide


class PointwiseProduct(NamedTuple):
    """As `gemm.plan` takes one."""

    numbers: Numbers
    sizes: tuple[int, int, int]
    batch_shape: Shape
    left: Operand
    right: Operand


def product(conv: ConvProblem, x: Layout, weight: Layout) -> PointwiseProduct | None:
    """Pixels by filters if the channels are last, else filters by pixels for each image. `None`
    unless both operands can then be read in runs."""
    if conv.groups > 1 or any(s != Slide(s.size, 1, 1, 0, s.dilation, s.size) for s in conv.window):
        return None
    image, channel, row, column = moving(x)
    plane, step = conv.window.results, column or row or image
    if moving(x) != moving(x, (image, channel, step * x.shape[3], step)):
        return None
    aligned = is_aligned(x.offset, conv.dtype)
    filters = Operand(
        weight.strides[0], weight.strides[1], (), is_aligned(weight.offset, conv.dtype)
    )
    if conv.channels_last and (conv.images == 1 or image == plane * step):
        pixels = Operand(step, channel, (), aligned)
        found = PointwiseProduct(
            conv.numbers, (conv.pixels, conv.filters, conv.channels), (), pixels, filters
        )
    elif not conv.channels_last and plane > 4:
        pixels = Operand(step, channel, (image,), aligned)
        sizes = conv.filters, plane, conv.channels
        found = PointwiseProduct(conv.numbers, sizes, (conv.images,), filters, pixels)
    else:
        return None
    operands = zip(found[3:], found.sizes, strict=False)
    in_runs = all(each.access(n, conv.channels, conv.numbers).width > 1 for each, n in operands)
    return found if in_runs else None


def plan(conv: ConvProblem, x: Layout, weight: Layout, product: PointwiseProduct) -> Convolve:
    by_row = "#define EPILOGUE_BY_ROW\n" if conv.epilogue and not conv.channels_last else ""
    multiply = gemm.by_shader(conv.device, *product, by_row + conv.epilogue, conv.rival)
    if conv.channels_last:
        return lambda images, w, results: multiply(images, x.offset, w, weight.offset, results)
    return lambda images, w, results: multiply(w, weight.offset, images, x.offset, results)
