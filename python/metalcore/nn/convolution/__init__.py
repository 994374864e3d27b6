"""Two-dimensional convolution: the checks, and the choice of an algorithm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.linalg.schedule import LARGEST_AXIS, results
from metalcore.array.manipulation import moveaxis
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Launcher, Summing
from metalcore.nn.arguments import count, floats, pair, require_shape
from metalcore.nn.convolution import direct, fft, im2col, winograd
from metalcore.nn.convolution.problem import Convolve, ConvProblem, ConvRates, rates
from metalcore.nn.epilogue import IDENTITY, Activation, activation_of, finished
from metalcore.nn.window import (
    Window,
    as_images,
    in_memory,
    is_channels_last,
    require_images,
    sliding,
)
from metalcore.runtime import Device

__all__ = ["conv2d"]


class Algorithm(Protocol):
    def objection(self, conv: ConvProblem) -> str | None:
        """Why it cannot serve the shape, if it cannot."""

    def nanoseconds(self, conv: ConvProblem, rates: ConvRates) -> float:
        """An estimate, good enough to compare with the others'."""

    def rivals(self, conv: ConvProblem, x: Layout, weight: Layout) -> int:
        """How many values of `conv.rival` besides 0 are worth timing."""

    def plan(self, conv: ConvProblem, x: Layout, weight: Layout) -> Convolve:
        """For operands of any strides, and results where `conv.destination` says."""


ALGORITHMS: dict[str, Algorithm] = {
    "direct": direct,
    "im2col": im2col,
    "winograd": winograd,
    "fft": fft,
}


def choose(conv: ConvProblem, name: str) -> Algorithm:
    if name == "auto":
        able = [each for each in ALGORITHMS.values() if not each.objection(conv)]
        return min(able, key=lambda each: each.nanoseconds(conv, rates(conv.device)))
    if reason := ALGORITHMS[name].objection(conv):
        raise ValueError(f"conv2d: algorithm {name!r} cannot serve this shape: {reason}")
    return ALGORITHMS[name]


@dataclass(frozen=True, slots=True)
class Convolution(Summing):
    """Images (N, C, H, W) correlated with filters (O, C / groups, height, width). The result is
    (N, O, rows, columns), or with `channels_last` (N, rows, columns, O)."""

    window: Window
    groups: int
    channels_last: bool
    dtype: DType
    """Of both inputs."""
    unrounded: bool = False
    """Whether the result is the float32 sums of 16-bit floats."""
    algorithm: str = "auto"
    rival: int = 0
    name: ClassVar[str] = "conv2d"
    strided: ClassVar[bool] = True

    def problem(self, device: Device, x: Shape, w: Shape, epilogue: str = "") -> ConvProblem:
        sizes = x[0], self.groups, w[1], w[0] // self.groups
        layout = self.window, self.channels_last
        return ConvProblem(
            device, self.dtype, *sizes, *layout, self.unrounded, epilogue, self.rival
        )

    def column_axis(self, device: Device, inputs: Sequence[Layout]) -> int:
        return 3 if self.channels_last else 1

    def rivals(self, device: Device, inputs: Sequence[Layout]) -> Sequence[Convolution]:
        x, w = inputs
        conv = self.problem(device, x.shape, w.shape)
        others = choose(conv, self.algorithm).rivals(conv, x, w)
        return [replace(self, rival=n + 1) for n in range(others)]

    def launcher(self, device: Device, inputs: Sequence[Layout], epilogue: str = "") -> Launcher:
        x, w = inputs
        conv = self.problem(device, x.shape, w.shape, epilogue)
        run = choose(conv, self.algorithm).plan(conv, x, w)
        return lambda buffers, numbers: run(buffers[0], buffers[1], results(buffers[2:], numbers))


def padding_of(operation: str, padding: Any, stride: Shape) -> tuple[int, int] | None:
    """`None` for "same"."""
    if not isinstance(padding, str):
        return pair(operation, "padding", padding, 0)
    if padding not in ("valid", "same"):
        raise ValueError(
            f"{operation}: expected sizes, 'valid' or 'same' for padding, got {padding!r}"
        )
    if padding == "same" and stride != (1, 1):
        raise ValueError(f"{operation}: expected stride 1 with padding='same', got {stride}")
    return None if padding == "same" else (0, 0)


def _window(
    x: Shape, w: Shape, stride: Shape, padding: Shape | None, dilation: Shape, groups: int
) -> Window:
    if len(w) != 4 or not min(w):
        raise ValueError(
            f"conv2d: expected weight (out, in / groups, height, width) for input {x}, got {w}"
        )
    if w[0] % groups:
        raise ValueError(
            f"conv2d: expected filters that divide into {groups} groups, got weight {w} for input {x}"
        )
    if x[-3] != w[1] * groups:
        raise ValueError(
            f"conv2d: expected {w[1] * groups} channels for weight {w} with groups={groups}, got input {x}"
        )
    return sliding("conv2d", x, w[2:], stride, padding, dilation)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    *,
    algorithm: str = "auto",
    activation: Any = None,
    residual: Any = None,
    channels_last: bool | None = None,
) -> Array:
    """activation(input * weight + bias + residual), rounded once, for input (N, C, H, W).

    `algorithm` is "direct", "im2col", "winograd", "fft" or "auto". The result has the shape
    (N, C, H, W) always; in memory its channels are last if `channels_last`, or by default if the
    input's are.
    """
    fused = tuple(activation_of("conv2d", activation))
    how = stride, padding, dilation, groups, algorithm, fused, channels_last
    return _conv2d(input, weight, bias, residual, *how)


@memoized
def _conv2d(
    input: Any,
    weight: Any,
    bias: Any,
    residual: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    algorithm: str,
    activation: tuple[Any, ...],
    channels_last: bool | None,
) -> Array:
    images, w, b, skipped = floats(
        "conv2d", input=input, weight=weight, bias=bias, residual=residual
    )
    if algorithm not in ("auto", *ALGORITHMS):
        raise ValueError(
            f"conv2d: expected an algorithm among auto, {', '.join(ALGORITHMS)}, got {algorithm!r}"
        )
    fused = Activation(*activation)
    require_images("conv2d", images)
    stride, groups = pair("conv2d", "stride", stride), count("conv2d", "groups", groups)
    padding, dilation = padding_of("conv2d", padding, stride), pair("conv2d", "dilation", dilation)
    window = _window(images.shape, getattr(w, "shape", ()), stride, padding, dilation, groups)
    require_shape("conv2d", "bias", b, w.shape[:1], f"weight {w.shape}")

    x = images if images.ndim == 4 else images[None]
    last = is_channels_last(x) if channels_last is None else bool(channels_last)
    plain = b is None and skipped is None and fused == IDENTITY
    unrounded = not plain and x.dtype is not dtypes.float32
    op = Convolution(window, groups, last, x.dtype, unrounded, algorithm)
    whole = x.shape[0], w.shape[0], window.down.results, window.across.results
    shape = whole[4 - images.ndim :]
    require_shape("conv2d", "residual", skipped, shape, "a result of that shape")
    conv = op.problem(x.device, x.shape, w.shape)
    if conv.pixels > LARGEST_AXIS:
        raise ValueError(f"conv2d: expected a result of under 2**31 pixels in all, got {shape}")
    choose(conv, algorithm)
    if not conv.images:
        return zeros(shape, dtype=x.dtype, device=x.device)
    if skipped is not None and last:
        skipped = moveaxis(skipped, -3, -1)
    if b is not None and not last:
        b = b[:, None, None]
    dtype = dtypes.float32 if unrounded else x.dtype
    sums = Array._node(x.device, op, in_memory(whole, last), dtype, x, w)
    result = as_images(finished(sums, x.dtype, fused, b, skipped), last)
    return result if images.ndim == 4 else result[0]
