"""The derivatives of pooling."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.array.core import Array
from metalcore.array.creation import arange, asarray
from metalcore.array.elementwise import where
from metalcore.array.indexing import take
from metalcore.array.manipulation import moveaxis
from metalcore.graph import dtypes
from metalcore.graph.primitives import Gather
from metalcore.nn.pooling import AveragePool, MaxPool
from metalcore.nn.rules.convolution import more_images
from metalcore.nn.window import Slide, as_images
from metalcore.transforms.rules.table import Cotangents, Rules, TapedNode, define
from metalcore.transforms.values import made, stretched


def _reaching(starts: NDArray[Any], ends: NDArray[Any], size: int) -> tuple[NDArray[Any], Any]:
    """For each pixel along an axis, the same number of windows, and which of them hold it."""
    first, stop = (np.searchsorted(e, np.arange(size), "right")[:, None] for e in (ends, starts))
    windows = first + np.arange(max((stop - first).max(), 1))
    return np.minimum(windows, len(starts) - 1), windows < stop


def _max_vjp(step: TapedNode, g: Array) -> Cotangents:
    """Each pixel looks at the windows that reach it, so that no two threads add to one sum."""
    x, last, device = step.array(0), step.op.channels_last, step.device
    chosen = made(device, replace(step.op, indices=True), step.shape, dtypes.int64, x)
    reached: list[tuple[Any, Any]] = []
    for slide in step.op.window:
        starts = np.arange(slide.results) * slide.stride - slide.padding
        reached.append(_reaching(starts, starts + slide.reach, slide.size))
    (rows, down), (columns, across) = reached
    taps = rows.shape[1], columns.shape[1], *x.shape[2:]
    rows, down = (asarray(each.T[:, None, :, None], device=device) for each in (rows, down))
    columns, across = (asarray(each.T[:, None], device=device) for each in (columns, across))
    own = where(down & across, arange(taps[2] * taps[3], device=device).reshape(taps[2:]), -1)
    before = 1 if last else 2
    shape = (len(x), *taps, x.shape[1]) if last else (*x.shape[:2], *taps)

    def picked(results: Array) -> Array:
        results = moveaxis(results, (before, before + 1), (0, 1))
        places = stretched(rows, taps), stretched(columns, taps)
        return made(device, Gather(before), shape, results.dtype, results, *places)

    terms = where(picked(chosen) == (own[..., None] if last else own), picked(g), 0)
    return [as_images(terms.sum((before, before + 1)), last)]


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
    held, inside = _reaching(starts, ends, slide.size)
    shares = inside / (1 if op.divisor else np.maximum(ends - starts, 1)[held])
    return held, shares.astype(np.float32)


def _average_vjp(step: TapedNode, g: Array) -> Cotangents:
    op = step.op
    g = g.astype(dtypes.float32, copy=False) / (op.divisor or 1)
    for axis, slide in enumerate(op.window, 2 - op.channels_last):
        windows, shares = _covering(op, slide)
        shares = shares.reshape(*shares.shape, *[1] * (3 - axis))
        g = where(shares > 0, take(g, windows, axis) * shares, 0).sum(axis + 1)
    return [moveaxis(g, 3, 1) if op.channels_last else g]


define(MaxPool, Rules(_max_vjp, batch=more_images), reads=(1,))
define(AveragePool, Rules(_average_vjp, lambda step, ts: step.again(*ts), more_images), reads=())
