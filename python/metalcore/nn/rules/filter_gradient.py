"""The host's side of shaders/nn/filter_gradient.metal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from metalcore.array.core import Array
from metalcore.array.linalg import gemm
from metalcore.array.linalg.schedule import (
    LARGEST_AXIS,
    Destination,
    GemmSchedule,
    divisor,
    problem_of,
)
from metalcore.array.linalg.tiling import Access
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, LibraryPrimitive, Pad
from metalcore.nn.window import Window
from metalcore.runtime import Device
from metalcore.runtime.grids import round_up
from metalcore.runtime.structs import ShaderStruct
from metalcore.transforms.values import made

_SHADER = "nn/filter_gradient.metal"
_TAPPING = ShaderStruct(_SHADER, "Tapping")


def _run(channels: int, dtype: DType) -> int:
    return 4 if channels <= 4 else 16 // dtype.itemsize


@dataclass(frozen=True, slots=True)
class FilterGradient(LibraryPrimitive):
    """From images (N, H, W, C) and the cotangent (N, rows, columns, O) of their convolution, that of
    its filters, as (height, width, C, O). C and O are whole runs."""

    window: Window
    dtype: DType
    name: ClassVar[str] = "filter_gradient"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        (count, *_, channels), filters = inputs[0].shape, inputs[1].shape[3]
        (down, across), numbers = self.window, gemm.numbers_of(device, self.dtype)
        sizes = down.window * across.window * channels, filters, count * self.window.results, 1
        left, right = (Access(False, _run(each, self.dtype)) for each in (channels, filters))
        problem = problem_of(numbers, sizes, left, right, gathered=True)
        run = GemmSchedule(
            device, _SHADER, self.name, numbers, problem, (), Destination(0, filters, 1)
        )
        how = _TAPPING(
            window=self.window.fields,
            channels=divisor(channels),
            window_columns=divisor(across.window),
        )
        return lambda buffers, _: run((buffers[0], how, buffers[1]), buffers[2:])


def serves(count: int, window: Window) -> bool:
    """The kernel numbers pixels, with those of the padding, in 31 bits."""
    ends = (max(s.size + s.padding, s.results * s.stride) for s in window)
    return count * math.prod(ends) <= LARGEST_AXIS


def _in_whole_runs(x: Array) -> Array:
    x, channels = x.transpose(0, 2, 3, 1), x.shape[1]
    shape = (*x.shape[:3], round_up(channels, _run(channels, x.dtype)))
    if shape == x.shape:
        return x
    return made(x.device, Pad((0,) * 4, "constant"), shape, x.dtype, x, x.dtype.type(0))


def filter_gradient(x: Array, g: Array, window: Window) -> Array:
    """With the axes that `conv2d` takes and gives."""
    inputs = _in_whole_runs(x), _in_whole_runs(g)
    shape = window.down.window, window.across.window, *(each.shape[3] for each in inputs)
    found = made(x.device, FilterGradient(window, x.dtype), shape, x.dtype, *inputs)
    return found.transpose(3, 2, 0, 1)[: g.shape[1], : x.shape[1]]
