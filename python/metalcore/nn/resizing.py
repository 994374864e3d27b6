"""Interpolation and padding, with PyTorch's arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from metalcore.array import joining
from metalcore.array.core import Array
from metalcore.array.indexing import take
from metalcore.graph import dtypes
from metalcore.graph.layout import integers
from metalcore.graph.memo import memoized
from metalcore.nn.arguments import count, floats, operands

__all__ = ["interpolate", "pad"]

_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_PADDINGS: dict[str, Any] = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def _cubic(distance: Any) -> Any:
    """Keys's kernel, with a = -3/4."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    return np.where(distance <= 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2)


def _resampled(x: Array, axis: int, size: int, step: float, mode: str, corners: bool) -> Array:
    last, results = x.shape[axis] - 1, np.arange(size, dtype=np.float32)
    if mode.startswith("nearest"):
        places = (results + 0.5 * (mode == "nearest-exact")) * np.float32(step)
        return take(x, np.minimum(places.astype(np.int64), last), axis)
    where = results * (last / max(size - 1, 1)) if corners else (results + 0.5) * step - 0.5
    below = np.floor(where)
    total: Any = 0
    for tap in (-1, 0, 1, 2) if mode == "bicubic" else (0, 1):
        distance = abs(below + tap - where)
        weights = _cubic(distance) if mode == "bicubic" else 1 - distance
        picked = take(x, np.clip(below + tap, 0, last).astype(np.int64), axis)
        total = total + picked * weights.astype(np.float32).reshape(-1, *[1] * (x.ndim - axis - 1))
    return total  # type: ignore[no-any-return]


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Array:
    """(N, C, ...) at another size. The modes are `nearest`, `nearest-exact`, `linear`, `bilinear`,
    `bicubic` and `trilinear`."""
    x: Array = floats("interpolate", input=input)[0]
    rank, nearest = x.ndim - 2, mode in ("nearest", "nearest-exact")
    if rank < 1 or not all(x.shape[2:]) or not (nearest or _RANKS.get(mode) == rank):
        raise ValueError(
            f"interpolate: expected input (N, C, ...) and a mode for its rank among nearest, "
            f"nearest-exact, {', '.join(_RANKS)}, got {x.shape} and {mode!r}"
        )
    if nearest and align_corners is not None:
        raise ValueError(f"interpolate: expected no align_corners with {mode!r}")
    given = scale_factor if size is None else size
    if (size is None) == (scale_factor is None) or np.size(given) not in (1, rank):
        raise ValueError(
            f"interpolate: expected either size or scale_factor for {rank} axes, got {size} and "
            f"{scale_factor}"
        )
    result = x if nearest else x.astype(dtypes.float32, copy=False)
    for axis, each in enumerate(np.broadcast_to(given, rank).tolist(), 2):
        extent = x.shape[axis]
        wanted = count("interpolate", "size", math.floor(extent * each) if size is None else each)
        step = 1 / each if size is None else extent / wanted
        result = _resampled(result, axis, wanted, step, mode, bool(align_corners))
    return result.astype(x.dtype, copy=False)


@memoized
def pad(
    input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Array:
    """`pad` gives what goes before and after the last axis, then the one before it, and so on. A
    negative amount crops. The modes are `constant`, `reflect`, `replicate` and `circular`."""
    (x,), amounts = operands("pad", input), integers("pad", "pad", pad)
    if len(amounts) % 2 or len(amounts) > 2 * x.ndim or mode not in _PADDINGS:
        raise ValueError(
            f"pad: expected pairs for at most {x.ndim} axes and a mode of {tuple(_PADDINGS)}, got "
            f"{amounts} and {mode!r}"
        )
    pairs = [*zip(amounts[::2], amounts[1::2], strict=True)][::-1]
    pairs = [(0, 0)] * (x.ndim - len(pairs)) + pairs
    if any(n + a + b < 0 for n, (a, b) in zip(x.shape, pairs, strict=True)):
        raise ValueError(f"pad: expected to crop no more than shape {x.shape}, got {amounts}")
    widths = np.maximum(pairs, 0).reshape(-1, 2).tolist()
    kept = (slice(max(-a, 0), min(b, 0) or None) for a, b in pairs)
    if mode == "circular":
        return joining.pad(x[*kept, ...], widths, "wrap")
    return joining.pad(x, widths, _PADDINGS[mode], constant_values=value or 0)[*kept, ...]
