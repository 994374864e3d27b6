"""Convolution and pooling. Each backward operation is our own derivative of the forward one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from metalcore import Array, nn
from metalcore.array.scatter_fold import scatter_fold
from metalcore.graph.layout import layout_of
from metalcore.integrations.torch.operations.order import widened
from metalcore.integrations.torch.operations.table import Function, define, derivative, implements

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


@implements("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max(x: Array, sizes: Sizes) -> tuple[Array, Array]:
    """A window that is shorter than the longest repeats its last element."""
    rank, places = len(sizes), np.zeros((), int)
    for axis, (extent, size) in enumerate(zip(x.shape[-rank:], sizes, strict=True)):
        starts, stops = (
            np.arange(size) * extent // size,
            -(-np.arange(1, size + 1) * extent // size),
        )
        own = np.minimum(
            starts[:, None] + np.arange(max(stops - starts, default=1)), stops[:, None] - 1
        )
        others = [n for n in range(2 * rank) if n % rank != axis]
        places = places * extent + np.expand_dims(own, others)
    places = places.reshape(*sizes, math.prod(places.shape[rank:]))
    windows = x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))[..., places]
    chosen = mc.broadcast_to(mc.asarray(places, device=x.device), windows.shape)
    return windows.max(-1), mc.take_along_axis(chosen, windows.argmax(-1)[..., None], -1)[..., 0]


def _adaptive_max_backward(rank: int, g: Array, x: Array, places: Array) -> Array:
    count, area = math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:])
    starts = (mc.arange(count, device=x.device) * area).reshape(*x.shape[:-rank], *[1] * rank)
    zeros = mc.zeros(x.size, g.dtype, device=x.device)
    return scatter_fold("sum", zeros, (starts + places).reshape(-1), g.reshape(-1)).reshape(x.shape)


def _adaptive_backward(pool: Function, rank: int) -> Function:
    return lambda g, x: derivative(pool)(g, x, g.shape[-rank:])


define(
    avg_pool2d=nn.avg_pool2d,
    avg_pool2d_backward=derivative(nn.avg_pool2d),
    avg_pool3d_backward=derivative(_average_3d),
    max_pool2d_with_indices=partial(nn.max_pool2d, return_indices=True),
    max_pool2d_with_indices_backward=derivative(lambda *args: nn.max_pool2d(*args[:-1])),
    max_pool3d_with_indices_backward=derivative(lambda *args: _max_3d(*args[:-1])[0]),
    adaptive_max_pool2d_backward=partial(_adaptive_max_backward, 2),
    adaptive_max_pool3d_backward=partial(_adaptive_max_backward, 3),
    _adaptive_avg_pool2d=_adaptive(nn.adaptive_avg_pool2d),
    _adaptive_avg_pool3d=_adaptive(nn.adaptive_avg_pool3d),
    _adaptive_avg_pool2d_backward=_adaptive_backward(nn.adaptive_avg_pool2d, 2),
    _adaptive_avg_pool3d_backward=_adaptive_backward(nn.adaptive_avg_pool3d, 3),
)
