"""Images read between their pixels: at the points of a grid, or at another size."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from metalcore import Array
from metalcore.integrations.torch.operations.order import wide, widened
from metalcore.integrations.torch.operations.table import Function, derivative, implements

Sizes = Sequence[int]
_LINEAR, _NEAREST = 0, 1
_ZEROS, _REFLECTION = 0, 2


def _near(distance: Any, a: float) -> Any:
    """Keys's cubic kernel, up to 1."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def _far(distance: Any, a: float) -> Any:
    """And from 1 to 2."""
    return a * (distance - 1) * (distance - 2) * (distance - 2)


def _bounded(place: Any, extent: int, padding: int, corners: bool) -> Any:
    if padding == _ZEROS:
        return place
    edge, span = (0, extent - 1) if corners else (-0.5, extent)
    if padding == _REFLECTION and span:
        place = edge + span - abs(abs(place - edge) % (2 * span) - span)
    return mc.where(place <= 0, 0, mc.where(place >= extent - 1, extent - 1, place))


def _taps(point: Array, extent: int, mode: int, padding: int, corners: bool) -> list[Any]:
    """The pixels along one axis, each with its weight."""
    place = (point + 1) / 2 * (extent - 1) if corners else ((point + 1) * extent - 1) / 2
    bounded = partial(_bounded, extent=extent, padding=padding, corners=corners)
    if mode == _NEAREST:
        return [(mc.round(bounded(place)), 1)]
    place = bounded(place) if mode == _LINEAR else place
    below = mc.stop_gradient(mc.floor(place))
    t = place - below
    if mode == _LINEAR:
        return [(below, 1 - t), (below + 1, t)]
    weights = _far(t + 1, -0.75), _near(t, -0.75), _near(1 - t, -0.75), _far(2 - t, -0.75)
    return [(bounded(below + n), weight) for n, weight in enumerate(weights, -1)]


@implements("grid_sampler_2d", "grid_sampler_3d")
def _sample(x: Array, grid: Array, *how: Any) -> Array:
    extents, pixels = x.shape[2:], widened(mc.moveaxis(x, 1, -1))
    images = mc.arange(len(x), device=x.device).reshape(len(x), *[1] * len(extents))
    points = widened(grid)[..., None]
    axes = [_taps(points[..., -1 - a, :], n, *how) for a, n in enumerate(extents)]
    total: Any = 0
    for taps in itertools.product(*axes):
        inside: Any = True
        for (place, _), extent in zip(taps, extents, strict=True):
            inside = inside & (place >= 0) & (place < extent)
        key = [mc.where(inside, place, 0)[..., 0].astype(mc.int64) for place, _ in taps]
        weight = math.prod(weight for _, weight in taps)
        total = total + mc.where(inside, pixels[images, *key] * weight, 0)
    return mc.moveaxis(total, -1, 1)


@implements("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def _sample_backward(g: Array, x: Array, grid: Array, *rest: Any) -> Any:
    *how, wanted = rest
    found = mc.vjp(lambda x, grid: _sample(x, grid, *how), x, grid)[1](widened(g))
    return found[0] if wanted[0] else None, found[1]


def _tent(distance: Any) -> Any:
    return np.maximum(1 - distance, 0)


def _cubic(distance: Any) -> Any:
    return np.where(distance < 1, _near(distance, -0.5), _far(np.minimum(distance, 2), -0.5))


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
    return lambda g, sizes, shape, *how: derivative(forward)(
        widened(g), mc.zeros(shape, wide(g.dtype), device=g.device), sizes, *how
    )


for _name, _kernel, _reach in ("bilinear", _tent, 1), ("bicubic", _cubic, 2):
    _forward = implements(f"_upsample_{_name}2d_aa.default")(partial(_antialiased, _kernel, _reach))
    implements(f"_upsample_{_name}2d_aa_backward.default")(_antialiased_backward(_forward))
