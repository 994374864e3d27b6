"""Convolutions of one and three dimensions, and transposed ones, each as one `conv2d`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.joining import pad
from metalcore.graph.layout import Shape, layout_of
from metalcore.graph.memo import memoized
from metalcore.nn.arguments import count, floats, require_shape, sizes
from metalcore.nn.convolution import conv2d
from metalcore.nn.convolution.transposed import reversed_filters, spread_back
from metalcore.nn.window import Slide, Window

__all__ = ["conv1d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def _checked(
    name: str, rank: int, input: Any, weight: Any, bias: Any, groups: int, transposed: bool
) -> tuple[Array, Array, Array | None]:
    x, w, b = floats(name, input=input, weight=weight, bias=bias)
    shape: Shape = getattr(w, "shape", ())
    groups = count(name, "groups", groups)
    if (
        x.ndim not in (rank + 1, rank + 2)
        or len(shape) != rank + 2
        or not min(*shape, *x.shape[-rank:])
        or shape[0] % groups
        or x.shape[-rank - 1] != (shape[0] if transposed else shape[1] * groups)
    ):
        filters = "C, out / groups" if transposed else "out, C / groups"
        raise ValueError(
            f"{name}: expected input (N, C, ...) and weight ({filters}, ...) with {rank} more axes, "
            f"got {x.shape} and {shape} with groups={groups}"
        )
    outputs = shape[1] * groups if transposed else shape[0]
    require_shape(name, "bias", b, (outputs,), f"weight {shape}")
    return x, w, b


def _in_depth(
    x: Array, w: Array, b: Any, stride: Shape, padding: Any, dilation: Shape, groups: int
) -> Array:
    """Of (N, C, D, H, W), padded in depth. Each result's planes are the channels of one image."""
    (images, channels, depth, *plane), taps = x.shape, w.shape[2]
    results = (depth - (taps - 1) * dilation[0] - 1) // stride[0] + 1
    if results < 1:
        raise ValueError(f"conv3d: expected a depth that holds weight {w.shape}, got {x.shape}")
    image, channel, step, *rest = x._layout.strides
    shape = images, results, channels, taps, *plane
    strides = image, step * stride[0], channel, step * dilation[0], *rest
    planes = x._as(layout_of(shape, strides, x._layout.offset))
    planes = planes.reshape(images * results, channels * taps, *plane)
    y = conv2d(
        planes, w.reshape(len(w), -1, *w.shape[3:]), b, stride[1:], padding, dilation[1:], groups
    )
    return y.reshape(images, results, *y.shape[1:]).swapaxes(1, 2)


def _along(
    x: Array, w: Array, b: Any, stride: Shape, padding: Any, dilation: Shape, groups: int
) -> Array:
    """Of (N, C, L), as images of one row."""
    how = (1, *stride), padding if isinstance(padding, str) else (0, *padding), (1, *dilation)
    return conv2d(x[:, :, None], w[:, :, None], b, *how, groups)[:, :, 0]


def _volumes(
    x: Array, w: Array, b: Any, stride: Shape, padding: Any, dilation: Shape, groups: int
) -> Array:
    if not isinstance(padding, str):
        before, *padding = padding
        after = before
    elif padding == "same" and stride[0] != 1:
        raise ValueError(f"conv3d: expected stride 1 with padding='same', got {stride}")
    else:
        total = (w.shape[2] - 1) * dilation[0] * (padding == "same")
        before, after = total // 2, total - total // 2
    x = pad(x, [(0, 0)] * 2 + [(before, after)] + [(0, 0)] * 2)
    return _in_depth(x, w, b, stride, padding, dilation, groups)


def _forward(rank: int, convolve: Callable[..., Array], meaning: str) -> Callable[..., Array]:
    name = f"conv{rank}d"

    def function(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Array:
        x, w, b = _checked(name, rank, input, weight, bias, groups, False)
        if not isinstance(padding, str):
            padding = sizes(name, "padding", padding, rank, 0)
        how = sizes(name, "stride", stride, rank), padding, sizes(name, "dilation", dilation, rank)
        y = convolve(x[None] if x.ndim == rank + 1 else x, w, b, *how, groups)
        return y[0] if x.ndim == rank + 1 else y

    function.__name__, function.__qualname__, function.__doc__ = name, name, meaning
    return memoized(function)


conv1d = _forward(1, _along, "For input (N, C, L).")
conv3d = _forward(
    3,
    _volumes,
    "For input (N, C, D, H, W). It copies the input once for each plane of the filters.",
)


def _transposed_in_depth(x: Array, w: Array, slides: list[Slide], groups: int) -> Array:
    """The input is spread among zeros, and the filters are reversed."""
    starts = [max(slide.reach - 1, slide.padding) for slide in slides]
    places, kept, ends = [], [], []
    for start, slide in zip(starts, slides, strict=True):
        first = start - (slide.reach - 1 - slide.padding)
        places.append(slice(start, start + slide.results * slide.stride, slide.stride))
        kept.append(slice(first, first + slide.size + slide.reach - 1))
        ends.append(max(places[-1].stop, kept[-1].stop))
    spread = zeros((*x.shape[:2], *ends), x.dtype, device=x.device)
    spread[..., *places] = x
    dilation = tuple(slide.dilation for slide in slides)
    filters = reversed_filters(w, groups)
    return _in_depth(spread[..., *kept], filters, None, (1, 1, 1), 0, dilation, groups)


def _transposed(rank: int) -> Any:
    name = f"conv_transpose{rank}d"

    def function(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Array:
        """The transpose of a convolution, with weight (in, out / groups, ...)."""
        given, w, b = _checked(name, rank, input, weight, bias, groups, True)
        x, slides = given[None] if given.ndim == rank + 1 else given, []
        for length, taps, step, cut, extra, gap in zip(
            x.shape[2:],
            w.shape[2:],
            sizes(name, "stride", stride, rank),
            sizes(name, "padding", padding, rank, 0),
            sizes(name, "output_padding", output_padding, rank, 0),
            sizes(name, "dilation", dilation, rank),
            strict=True,
        ):
            size = (length - 1) * step - 2 * cut + (taps - 1) * gap + extra + 1
            if size < 1 or extra >= max(step, gap):
                raise ValueError(
                    f"{name}: expected padding that leaves a result, and output_padding under the "
                    f"stride or dilation, got {padding} and {output_padding} for input {given.shape}"
                )
            slides.append(Slide(size, taps, step, cut, gap, length))
        if rank == 1:
            window = Window(Slide(1, 1, 1, 0, 1, 1), *slides)
            y = spread_back(x[:, :, None], w[:, :, None], window, groups)[:, :, 0]
        elif rank == 2:
            y = spread_back(x, w, Window(*slides), groups)
        else:
            y = _transposed_in_depth(x, w, slides, groups)
        y = y if b is None else y + b.reshape(-1, *[1] * rank)
        return y[0] if given.ndim == rank + 1 else y

    function.__name__ = function.__qualname__ = name
    return memoized(function)


conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_transposed, (1, 2, 3))
