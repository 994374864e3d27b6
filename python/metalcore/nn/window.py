"""A window that slides over images: the host's side of shaders/nn/window.h."""

from __future__ import annotations

from typing import NamedTuple

from metalcore.array.core import Array
from metalcore.array.linalg.schedule import divisor
from metalcore.array.manipulation import permute_dims
from metalcore.graph.layout import Shape
from metalcore.runtime.structs import ShaderStruct

IMAGES = ShaderStruct("nn/window.h", "Images")
_WINDOW = ShaderStruct("nn/window.h", "Window")
LARGEST = 1 << 28
"""For a size, a stride, a padding or a window's reach, so that their sums fit 32 bits."""


class Slide(NamedTuple):
    """Along one axis."""

    size: int
    window: int
    stride: int
    padding: int
    """Before the image. What follows it is implied by `results`."""
    dilation: int
    results: int

    @property
    def reach(self) -> int:
        return (self.window - 1) * self.dilation + 1


class Window(NamedTuple):
    down: Slide
    across: Slide

    @property
    def results(self) -> int:
        return self.down.results * self.across.results

    @property
    def fields(self) -> tuple[tuple[int, ...], ...]:
        """As a member of another struct."""
        return tuple((*slide[:5], *divisor(slide.results)) for slide in self)

    def pack(self) -> bytes:
        down, across = self.fields
        return _WINDOW(down=down, across=across)


def sliding(
    operation: str,
    shape: Shape,
    size: Shape,
    stride: Shape,
    padding: Shape | None,
    dilation: Shape,
    ceil_mode: bool = False,
) -> Window:
    """Over images of `shape`. With no `padding`, the result is as large as they are."""
    slides = []
    for axis, extent in enumerate(shape[-2:]):
        step, reach = stride[axis], (size[axis] - 1) * dilation[axis] + 1
        before = (reach - 1) // 2 if padding is None else padding[axis]
        room = extent - 1 if padding is None else extent + 2 * before - reach
        results = (room + (step - 1 if ceil_mode else 0)) // step + 1
        if ceil_mode and (results - 1) * step >= extent + before:
            results -= 1
        if results < 1 or not extent:
            raise ValueError(
                f"{operation}: expected images no smaller than a window of {size} with dilation "
                f"{dilation} and padding {padding}, got shape {shape}"
            )
        if max(extent, step, before, reach, dilation[axis]) > LARGEST:
            raise ValueError(
                f"{operation}: expected sizes, strides, padding and windows of at most {LARGEST}, "
                f"got shape {shape}, stride {stride}, padding {padding} and a window of {reach}"
            )
        slides.append(Slide(extent, size[axis], step, before, dilation[axis], results))
    return Window(*slides)


def require_images(operation: str, x: Array) -> None:
    if x.ndim not in (3, 4):
        raise ValueError(f"{operation}: expected input (N, C, H, W) or (C, H, W), got {x.shape}")


def is_channels_last(x: Array) -> bool:
    """Whether the channels of a batch of images are adjacent in memory."""
    return x.shape[1] > 1 and x.strides[1] == x.dtype.itemsize


def in_memory(shape: Shape, channels_last: bool) -> Shape:
    """The shape of the node that holds images of shape (N, C, H, W)."""
    return (shape[0], *shape[2:], shape[1]) if channels_last else shape


def as_images(x: Array, channels_last: bool) -> Array:
    """A view of shape (N, C, H, W) of such a node."""
    return permute_dims(x, (0, 3, 1, 2)) if channels_last else x
