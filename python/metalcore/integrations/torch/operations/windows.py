"""Convolution, pooling and resampling. Each backward operation is our own derivative of the forward one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from metalcore import Array, nn
from metalcore.graph.layout import layout_of
from metalcore.integrations.torch.operations.order import wide, widened
from metalcore.integrations.torch.operations.table import Function, define, implements

Sizes = Sequence[int]


@implements("convolution")
def _convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    extra: Sizes,
    groups: int,
) -> Any:
    rank = weight.ndim - 2
    if transposed:
        function = getattr(nn, f"conv_transpose{rank}d")
        return function(x, weight, bias, stride, padding, extra, groups, dilation)
    if rank == 3:
        return nn.conv3d(x, weight, bias, stride, padding, dilation, groups)
    if rank == 2:
        return nn.conv2d(x, weight, bias, stride, padding, dilation, groups, channels_last=True)
    how = (1, *stride), (0, *padding), (1, *dilation), False, extra, groups
    return _convolution(x[..., None, :], weight[..., None, :], bias, *how)[..., 0, :]


@implements("convolution_backward")
def _convolution_backward(g: Array, x: Array, weight: Array, bias_shape: Any, *rest: Any) -> Any:
    *how, wanted = rest
    found = mc.vjp(lambda x, weight: _convolution(x, weight, None, *how), x, weight)[1](g)
    found += (widened(g).sum((0, *range(2, g.ndim))),)
    return [each if keep else None for each, keep in zip(found, wanted, strict=True)]


def _by_planes(pool: Function, x: Array, *how: Sizes) -> tuple[Any, Function]:
    """Pools each plane. The function then pools such results along the depth. `how` is the size,
    the stride, the padding and any dilation."""
    sizes = [[*each] * (3 // len(each)) for each in (how[0], how[1] or how[0], *how[2:])]
    down = [(n[0], rest) for n, rest in zip(sizes, (1, 1, 0, 1), strict=False)]

    def in_depth(planes: Array, *options: Any) -> Any:
        return pool(planes.reshape(*x.shape[:-2], math.prod(planes.shape[2:])), *down, *options)

    return partial(pool, x.reshape(-1, *x.shape[-3:]), *(n[1:] for n in sizes)), in_depth


@implements("avg_pool3d")
def _average_3d(x: Array, size: Sizes, stride: Sizes, padding: Sizes, *options: Any) -> Any:
    *flags, divisor = options
    across, in_depth = _by_planes(nn.avg_pool2d, widened(x), size, stride, padding)
    planes = across(*flags, divisor and 1)
    y = in_depth(planes, *flags, divisor)
    return y.reshape(*y.shape[:-1], *planes.shape[2:])


@implements("max_pool3d_with_indices")
def _max_3d(x: Array, *options: Any) -> Any:
    *how, ceil_mode = options
    across, in_depth = _by_planes(nn.max_pool2d, x, *how)
    planes, within = across(ceil_mode, True)
    y, chosen = in_depth(planes, ceil_mode, True)
    area = y.shape[-1]
    within = within.reshape(*x.shape[:-3], x.shape[-3] * area)
    picked = mc.take_along_axis(within, chosen.reshape(*x.shape[:-3], y.shape[-2] * area))
    places = picked.reshape(y.shape) + chosen // area * math.prod(x.shape[-2:])
    return [each.reshape(*y.shape[:-1], *planes.shape[2:]) for each in (y, places)]


def _adaptive(pool: Function) -> Function:
    def function(x: Array, sizes: Sizes) -> Any:
        shape = *x.shape[: -len(sizes)], *sizes
        return pool(x, sizes) if all(shape) else x._as(layout_of(shape, (0,) * x.ndim, 0))

    return function


def _tent(distance: Any) -> Any:
    return np.maximum(1 - distance, 0)


def _cubic(d: Any) -> Any:
    """Keys's kernel, with a = -1/2."""
    return np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, -0.5 * (d - 1) * np.minimum(d - 2, 0) ** 2)


def _antialiased(kernel: Function, reach: int, x: Array, sizes: Sizes, *how: Any) -> Array:
    """When it shrinks an image, the kernel widens."""
    corners, *scales = how
    x = widened(x)
    for size, scale in reversed([*zip(sizes, scales, strict=True)]):
        extent = x.shape[-1]
        step = 1 / scale if scale else extent / size
        step = (extent - 1) / (size - 1 or math.inf) if corners else step
        width, centres = max(step, 1), (np.arange(size)[:, None] + 0.5) * step
        places = np.floor(centres - reach * width + 0.5) + np.arange(2 * math.ceil(reach * width))
        inside = np.clip(places, 0, extent - 1)
        weights = kernel(abs(places + 0.5 - centres) / width) * (places == inside)
        weights /= weights.sum(1, keepdims=True)
        x = x if size == extent else (x[..., inside.astype(int)] * weights.astype(x.dtype)).sum(-1)
        x = x.mT
    return x


def _antialiased_backward(forward: Function) -> Function:
    return lambda g, sizes, shape, *how: _backward(forward)(
        widened(g), mc.zeros(shape, wide(g.dtype), device=g.device), sizes, *how
    )


def _backward(forward: Function) -> Function:
    return lambda g, x, *how: mc.vjp(lambda x: forward(x, *how), x)[1](g)[0]


def _adaptive_backward(pool: Function, rank: int) -> Function:
    return lambda g, x: _backward(pool)(g, x, g.shape[-rank:])


define(
    avg_pool2d=nn.avg_pool2d,
    avg_pool2d_backward=_backward(nn.avg_pool2d),
    avg_pool3d_backward=_backward(_average_3d),
    max_pool2d_with_indices=partial(nn.max_pool2d, return_indices=True),
    max_pool2d_with_indices_backward=_backward(lambda *args: nn.max_pool2d(*args[:-1])),
    max_pool3d_with_indices_backward=_backward(lambda *args: _max_3d(*args[:-1])[0]),
    _adaptive_avg_pool2d=_adaptive(nn.adaptive_avg_pool2d),
    _adaptive_avg_pool3d=_adaptive(nn.adaptive_avg_pool3d),
    _adaptive_avg_pool2d_backward=_adaptive_backward(nn.adaptive_avg_pool2d, 2),
    _adaptive_avg_pool3d_backward=_adaptive_backward(nn.adaptive_avg_pool3d, 3),
)
for _name, _kernel, _reach in ("bilinear", _tent, 1), ("bicubic", _cubic, 2):
    _forward = implements(f"_upsample_{_name}2d_aa.default")(partial(_antialiased, _kernel, _reach))
    implements(f"_upsample_{_name}2d_aa_backward.default")(_antialiased_backward(_forward))
