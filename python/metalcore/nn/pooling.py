"""Max, average and adaptive average pooling. Results keep a channels-last layout."""

from __future__ import annotations

import math
import struct
from typing import Any, Literal, overload

from metalcore.array import kernels, reductions
from metalcore.array.core import Array
from metalcore.array.kernels import raw
from metalcore.array.linalg.schedule import LARGEST_AXIS, is_aligned
from metalcore.array.linalg.tiling import CPU_RUN
from metalcore.graph import dtypes
from metalcore.nn.arguments import floats, pair
from metalcore.nn.window import (
    LARGEST,
    Slide,
    Window,
    adopt_images,
    is_channels_last,
    require_images,
    sliding,
)

__all__ = ["adaptive_avg_pool2d", "avg_pool2d", "max_pool2d"]

_LARGEST_PLANE_FOR_A_THREAD = 256


def _pool(
    name: str,
    images: Array,
    window: Window,
    *,
    adaptive: bool = False,
    counts_padding: bool = False,
    divisor: float = 0,
    indices: bool = False,
) -> list[Array]:
    """The values, and then the indices if they are wanted."""
    x = images if images.ndim == 4 else images[None]
    count, channels = x.shape[:2]
    shape = count, channels, window.down.results, window.across.results
    if max(window.results, channels, count) > LARGEST_AXIS:
        raise ValueError(f"pooling: expected under 2**31 images, channels and pixels, got {shape}")
    source, offset, strides = kernels.strided(x)
    last = is_channels_last(x)
    long_runs = "wide_vectors" in x.device.features and channels % CPU_RUN == 0
    width = CPU_RUN if long_runs else 16 // x.dtype.itemsize
    whole = math.gcd(channels, strides[0], *strides[2:]) % width == 0
    if not (last and whole and is_aligned(offset, x.dtype)):
        width = 1
    to = (1, shape[3] * channels, channels) if last else (window.results, shape[3], 1)
    how = (
        struct.pack("8q", *strides, channels * window.results, *to)
        + window.pack()
        + struct.pack("3If", last, adaptive, counts_padding, divisor)
    )
    kinds = [x.dtype, dtypes.int64][: 1 + indices]
    outs = [raw(x.device, math.prod(shape) * kind.itemsize) for kind in kinds]
    kernel = x.device.builtin(
        "nn/pooling.metal", name, ELEMENT=dtypes.MSL_TYPES[x.dtype], WIDTH=width, INDICES=indices
    )
    plane = (channels // width, window.results) if last else (window.results, channels)
    kernel(source, offset, how, *outs, grid=(*plane, count))
    results = [adopt_images(out, kind, shape, last) for out, kind in zip(outs, kinds, strict=True)]
    return results if images.ndim == 4 else [result[0] for result in results]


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
    results = _pool("max_pool", x, window, indices=bool(return_indices))
    return tuple(results) if return_indices else results[0]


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
    return _pool("average_pool", x, window, counts_padding=padded, divisor=divisor_override or 0)[0]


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
    return _pool("average_pool", x, window, adaptive=True)[0]
