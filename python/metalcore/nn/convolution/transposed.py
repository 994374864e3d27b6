"""The transpose of a convolution, as a convolution."""

from __future__ import annotations

from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.nn.convolution import conv2d
from metalcore.nn.window import Window, as_images, in_memory, is_channels_last


def reversed_filters(weight: Array, groups: int) -> Array:
    """With each group's inputs and outputs exchanged, and the taps in reverse order."""
    outputs, channels, *size = weight.shape
    filters = weight.reshape(groups, outputs // groups, channels, *size).swapaxes(1, 2)
    flipped = filters[..., *[slice(None, None, -1)] * len(size)]
    return flipped.reshape(groups * channels, -1, *size, copy=True)


def spread_back(y: Array, weight: Array, window: Window, groups: int) -> Array:
    """Each of a convolution's results `y`, times the filters, added to the pixels of its window."""
    filters, last = reversed_filters(weight, groups), is_channels_last(y)
    if any(slide.stride > 1 for slide in window):
        shape = (*y.shape[:2], *(slide.results * slide.stride for slide in window))
        spread = as_images(zeros(in_memory(shape, last), y.dtype, device=y.device), last)
        spread[..., :: window.down.stride, :: window.across.stride] = y
        y = spread
    padding, kept = [], []
    for slide, length in zip(window, y.shape[2:], strict=True):
        before = slide.reach - 1 - slide.padding
        padding.append(max(before, slide.size + slide.padding - length, 0))
        kept.append(slice(padding[-1] - before, padding[-1] - before + slide.size))
    dilation = [slide.dilation for slide in window]
    return conv2d(y, filters, None, 1, padding, dilation, groups, channels_last=last)[..., *kept]
