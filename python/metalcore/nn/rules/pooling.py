"""The derivatives of pooling."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.array.core import Array
from metalcore.array.creation import arange
from metalcore.array.elementwise import where
from metalcore.array.indexing import take
from metalcore.array.manipulation import moveaxis
from metalcore.array.scatter_fold import scatter_fold
from metalcore.graph import dtypes
from metalcore.nn.pooling import AveragePool, MaxPool
from metalcore.nn.rules.convolution import more_images
from metalcore.nn.window import Slide, as_images, in_memory
from metalcore.transforms.rules.table import Cotangents, Row, Step, define
from metalcore.transforms.values import filled, made


def _max_vjp(step: Step, g: Array) -> Cotangents:
    x, last = step.array(0), step.op.channels_last
    pixels = made(step.device, replace(step.op, indices=True), step.shape, dtypes.int64, x)
    (count, channels), plane = x.shape[:2], x.shape[2] * x.shape[3]
    image, channel = (arange(n, device=step.device) for n in (count, channels))
    within = pixels * channels + channel if last else pixels + channel[:, None, None] * plane
    places = within + image[:, None, None, None] * (channels * plane)
    places = where((pixels >= 0) & (pixels < plane), places, -1).reshape(-1)
    found = scatter_fold("sum", filled(step.device, (x.size,), g.dtype), places, g.reshape(-1))
    return [as_images(found.reshape(in_memory(x.shape, last)), last)]


def _covering(op: AveragePool, slide: Slide) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each pixel along an axis, the windows that hold it and its share in each."""
    results = np.arange(slide.results)
    if op.adaptive:
        starts = results * slide.size // slide.results
        ends = -((results + 1) * slide.size // -slide.results)
    else:
        starts = results * slide.stride - slide.padding
        ends = np.minimum(starts + slide.window, slide.size + slide.padding)
    if not op.counts_padding:
        starts, ends = np.maximum(starts, 0), np.minimum(ends, slide.size)
    first, stop = (
        np.searchsorted(e, np.arange(slide.size), "right")[:, None] for e in (ends, starts)
    )
    windows = first + np.arange(max((stop - first).max(), 1))
    held = np.minimum(windows, slide.results - 1)
    shares = (windows < stop) / (1 if op.divisor else np.maximum(ends - starts, 1)[held])
    return held, shares.astype(np.float32)


def _average_vjp(step: Step, g: Array) -> Cotangents:
    op = step.op
    g = g.astype(dtypes.float32, copy=False) / (op.divisor or 1)
    for axis, slide in enumerate(op.window, 2 - op.channels_last):
        windows, shares = _covering(op, slide)
        shares = shares.reshape(*shares.shape, *[1] * (3 - axis))
        g = where(shares > 0, take(g, windows, axis) * shares, 0).sum(axis + 1)
    return [moveaxis(g, 3, 1) if op.channels_last else g]


define(MaxPool, Row(_max_vjp, batch=more_images), reads=(1,))
define(AveragePool, Row(_average_vjp, lambda step, ts: step.again(*ts), more_images), reads=())
