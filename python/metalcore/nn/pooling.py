"""Max, average and adaptive average pooling. Results keep a channels-last layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, overload

from metalcore.array import reductions
from metalcore.array.core import Array
from metalcore.array.linalg.schedule import LARGEST_AXIS, is_aligned
from metalcore.array.linalg.tiling import CPU_RUN
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.nn.arguments import floats, pair
from metalcore.nn.window import (
    LARGEST,
    Slide,
    Window,
    as_images,
    in_memory,
    is_channels_last,
    require_images,
    sliding,
)
from metalcore.runtime import Device
from metalcore.runtime.structs import ShaderStruct

__all__ = ["adaptive_avg_pool2d", "avg_pool2d", "max_pool2d"]

_POOLING = ShaderStruct("nn/pooling.metal", "Pooling")
_LARGEST_PLANE_FOR_A_THREAD = 256


@dataclass(frozen=True, slots=True)
class _Pool(LibraryPrimitive):
    """One value for each window over images (N, C, H, W). The result is (N, C, rows, columns), or
    with `channels_last` (N, rows, columns, C)."""

    window: Window
    channels_last: bool
    dtype: DType
    """Of the input."""
    strided: ClassVar[bool] = True

    def _launcher(self, device: Device, x: Layout, indices: bool, **options: float) -> Launcher:
        window, last, (count, channels) = self.window, self.channels_last, x.shape[:2]
        long_runs = "wide_vectors" in device.features and channels % CPU_RUN == 0
        width = CPU_RUN if long_runs else 16 // self.dtype.itemsize
        whole = math.gcd(channels, x.strides[0], *x.strides[2:]) % width == 0
        if not (last and x.strides[1] == 1 and whole and is_aligned(x.offset, self.dtype)):
            width = 1
        columns = window.across.results
        to = (1, columns * channels, channels) if last else (window.results, columns, 1)
        options = {"adaptive": False, "counts_padding": False, "divisor": 0} | options
        images = channels * window.results, *to
        how = _POOLING(x=x.strides, out=images, window=window.fields, by_channel=last, **options)
        element = dtypes.MSL_TYPES[self.dtype]
        kernel = device.builtin(
            "nn/pooling.metal", self.name, ELEMENT=element, WIDTH=width, INDICES=indices
        )
        plane = (channels // width, window.results) if last else (window.results, channels)
        return lambda buffers, _: kernel(
            buffers[0], x.offset, how, buffers[1], grid=(*plane, count)
        )


@dataclass(frozen=True, slots=True)
class MaxPool(_Pool):
    """The largest of each window, or with `indices` its int64 place in its plane."""

    indices: bool = False
    name: ClassVar[str] = "max_pool"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        return self._launcher(device, inputs[0], self.indices)


@dataclass(frozen=True, slots=True)
class AveragePool(_Pool):
    """The sum of each window over `divisor`, or if that is 0 over the window's size."""

    adaptive: bool = False
    """Whether the windows cover the image evenly, so that only their number counts."""
    counts_padding: bool = False
    divisor: float = 0
    name: ClassVar[str] = "average_pool"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        options = {name: getattr(self, name) for name in ("adaptive", "counts_padding", "divisor")}
        return self._launcher(device, inputs[0], False, **options)


def _pool(kind: type[_Pool], images: Array, window: Window, **options: Any) -> Array:
    x = images if images.ndim == 4 else images[None]
    shape = *x.shape[:2], window.down.results, window.across.results
    if max(window.results, *x.shape[:2]) > LARGEST_AXIS:
        raise ValueError(f"pooling: expected under 2**31 images, channels and pixels, got {shape}")
    last, dtype = is_channels_last(x), dtypes.int64 if options.get("indices") else x.dtype
    op = kind(window, last, x.dtype, **options)
    result = as_images(Array._node(x.device, op, in_memory(shape, last), dtype, x), last)
    return result if images.ndim == 4 else result[0]


def _window(
    operation: str, x: Array, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Window:
    require_images(operation, x)
    size, padding = pair(operation, "kernel_size", size), pair(operation, "padding", padding, 0)
    if any(2 * before > extent for before, extent in zip(padding, size, strict=True)):
        raise ValueError(
            f"{operation}: expected padding of at most half of kernel_size {size}, got {padding}"
        )
    unset = stride is None or (isinstance(stride, tuple | list) and not stride)
    stride = size if unset else pair(operation, "stride", stride)
    dilation = pair(operation, "dilation", dilation)
    return sliding(operation, x.shape, size, stride, padding, dilation, ceil_mode)


@overload
def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = ...,
    padding: Any = ...,
    dilation: Any = ...,
    ceil_mode: bool = ...,
    return_indices: Literal[False] = ...,
) -> Array: ...
@overload
def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = ...,
    padding: Any = ...,
    dilation: Any = ...,
    ceil_mode: bool = ...,
    return_indices: bool = ...,
) -> Any: ...
@memoized
def max_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window; with `return_indices`, also its place in its plane."""
    (x,) = floats("max_pool2d", input=input)
    window = _window("max_pool2d", x, kernel_size, stride, padding, dilation, ceil_mode)
    values = _pool(MaxPool, x, window)
    return (values, _pool(MaxPool, x, window, indices=True)) if return_indices else values


@memoized
def avg_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window."""
    (x,) = floats("avg_pool2d", input=input)
    if divisor_override == 0:
        raise ValueError("avg_pool2d: expected a divisor_override other than zero, got 0")
    window = _window("avg_pool2d", x, kernel_size, stride, padding, 1, ceil_mode)
    padded = bool(count_include_pad)
    return _pool(AveragePool, x, window, counts_padding=padded, divisor=divisor_override or 0)


@memoized
def adaptive_avg_pool2d(input: Any, output_size: Any) -> Array:
    """The means of windows that cover each image evenly. A size of `None` keeps the input's."""
    name = "adaptive_avg_pool2d"
    x: Array = floats(name, input=input)[0]
    require_images(name, x)
    plane = x.shape[-2:]
    if isinstance(output_size, tuple | list) and len(output_size) == 2:
        output_size = [own if n is None else n for n, own in zip(output_size, plane, strict=True)]
    sizes = pair(name, "output_size", output_size)
    if not min(plane) or max(*plane, *sizes) > LARGEST:
        raise ValueError(f"{name}: expected sizes from 1 to {LARGEST}, got {x.shape} and {sizes}")
    if sizes == (1, 1) and math.prod(plane) > _LARGEST_PLANE_FOR_A_THREAD:
        means = reductions.mean(x.astype(dtypes.float32, copy=False), axis=(-2, -1), keepdims=True)
        return means.astype(x.dtype, copy=False)
    window = Window(*(Slide(own, 1, 1, 0, 1, n) for own, n in zip(plane, sizes, strict=True)))
    return _pool(AveragePool, x, window, adaptive=True)
