"""Two-dimensional convolution: the checks, and the choice of an algorithm."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, Protocol

from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.kernels import raw
from metalcore.array.linalg.schedule import LARGEST_AXIS
from metalcore.array.manipulation import permute_dims
from metalcore.graph.layout import Shape
from metalcore.nn.arguments import count, floats, pair, require_shape
from metalcore.nn.convolution import direct, fft, im2col, winograd
from metalcore.nn.convolution.problem import Convolution, Rates, rates
from metalcore.nn.epilogue import Epilogue, activation_of
from metalcore.nn.window import Window, adopt_images, is_channels_last, require_images, sliding
from metalcore.runtime import Buffer

__all__ = ["conv2d"]


class Algorithm(Protocol):
    def objection(self, conv: Convolution) -> str | None:
        """Why it cannot serve the shape, if it cannot."""

    def nanoseconds(self, conv: Convolution, rates: Rates) -> float:
        """An estimate, good enough to compare with the others'."""

    def convolve(
        self, conv: Convolution, x: Array, weight: Array, epilogue: Epilogue, out: Buffer
    ) -> None:
        """Takes arrays of any strides, and fills `out` as `conv.destination` says."""


ALGORITHMS: dict[str, Algorithm] = {
    "direct": direct,
    "im2col": im2col,
    "winograd": winograd,
    "fft": fft,
}


@lru_cache(maxsize=1024)
def choose(conv: Convolution, name: str) -> Algorithm:
    if name == "auto":
        able = [each for each in ALGORITHMS.values() if not each.objection(conv)]
        return min(able, key=lambda each: each.nanoseconds(conv, rates(conv.device)))
    if reason := ALGORITHMS[name].objection(conv):
        raise ValueError(f"conv2d: algorithm {name!r} cannot serve this shape: {reason}")
    return ALGORITHMS[name]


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


@lru_cache(maxsize=1024)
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
    images, w, b, skipped = floats(
        "conv2d", input=input, weight=weight, bias=bias, residual=residual
    )
    if algorithm not in ("auto", *ALGORITHMS):
        raise ValueError(
            f"conv2d: expected an algorithm among auto, {', '.join(ALGORITHMS)}, got {algorithm!r}"
        )
    fused = activation_of("conv2d", activation)
    require_images("conv2d", images)
    stride, groups = pair("conv2d", "stride", stride), count("conv2d", "groups", groups)
    padding, dilation = padding_of("conv2d", padding, stride), pair("conv2d", "dilation", dilation)
    window = _window(images.shape, getattr(w, "shape", ()), stride, padding, dilation, groups)
    require_shape("conv2d", "bias", b, w.shape[:1], f"weight {w.shape}")

    x = images if images.ndim == 4 else images[None]
    last = is_channels_last(x) if channels_last is None else bool(channels_last)
    conv = Convolution(
        x.device, x.dtype, x.shape[0], groups, w.shape[1], w.shape[0] // groups, window, last
    )
    shape = conv.shape[4 - images.ndim :]
    require_shape("conv2d", "residual", skipped, shape, "a result of that shape")
    if conv.pixels > LARGEST_AXIS:
        raise ValueError(f"conv2d: expected a result of under 2**31 pixels in all, got {shape}")
    chosen = choose(conv, algorithm)
    if not conv.images:
        return zeros(shape, dtype=x.dtype, device=x.device)
    if skipped is not None and last:
        skipped = permute_dims(skipped, (0, 2, 3, 1) if skipped.ndim == 4 else (1, 2, 0))
    out = raw(x.device, math.prod(shape) * x.dtype.itemsize)
    chosen.convolve(conv, x, w, Epilogue(b, skipped, fused), out)
    result = adopt_images(out, x.dtype, conv.shape, last)
    return result if images.ndim == 4 else result[0]
