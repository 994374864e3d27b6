"""The transpose of a convolution, as a convolution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.nn.convolution import conv2d
from metalcore.nn.window import Slide, Window, as_images, in_memory, is_channels_last
from metalcore.runtime.grids import divide_up


def reversed_filters(weight: Array, groups: int) -> Array:
    """With each group's inputs and outputs exchanged, and the taps in reverse order."""
    outputs, channels, *size = weight.shape
    filters = weight.reshape(groups, outputs // groups, channels, *size).swapaxes(1, 2)
    flipped = filters[..., *[slice(None, None, -1)] * len(size)]
    return flipped.reshape(groups * channels, -1, *size)


def _phases(slide: Slide) -> Iterator[tuple[slice, slice, Slide]]:
    """The pixels a stride apart that some taps reach, those taps, and their window of stride 1."""
    stride, dilation = slide.stride, slide.dilation
    apart = stride // math.gcd(stride, dilation)
    for tap in range(min(apart, slide.window)):
        moved, first = divmod(tap * dilation - slide.padding, stride)
        if first < slide.size:
            size, taps = divide_up(slide.size - first, stride), divide_up(slide.window - tap, apart)
            window = Slide(size, taps, 1, -moved, apart * dilation // stride, slide.results)
            yield slice(first, None, stride), slice(tap, None, apart), window


def spread_back(y: Array, weight: Array, window: Window, groups: int) -> Array:
    """Each of a convolution's results `y`, times the filters, added to the pixels of its window."""
    last = is_channels_last(y)
    if any(slide.stride > 1 for slide in window):
        shape = len(y), weight.shape[1] * groups, *(slide.size for slide in window)
        spread = as_images(zeros(in_memory(shape, last), y.dtype, device=y.device), last)
        for down, across in itertools.product(*map(_phases, window)):
            taps, phase = weight[..., down[1], across[1]], Window(down[2], across[2])
            spread[..., down[0], across[0]] = spread_back(y, taps, phase, groups)
        return spread
    padding, kept = [], []
    for slide, length in zip(window, y.shape[2:], strict=True):
        before = slide.reach - 1 - slide.padding
        padding.append(max(before, slide.size + slide.padding - length, 0))
        kept.append(slice(padding[-1] - before, padding[-1] - before + slide.size))
    filters, dilation = reversed_filters(weight, groups), [slide.dilation for slide in window]
    return conv2d(y, filters, None, 1, padding, dilation, groups, channels_last=last)[..., *kept]
