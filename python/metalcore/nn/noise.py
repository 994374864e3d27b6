"""Dropout."""

from __future__ import annotations

from typing import Any

from metalcore.array import random
from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.nn.activations import stored
from metalcore.nn.arguments import floats, probability

__all__ = ["dropout"]


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """Zeroes each element with probability `p`, and divides the rest by 1 - p.

    It draws from `metalcore.random`. Outside training it returns `input` itself.
    """
    x: Array = floats("dropout", input=input)[0]
    p = probability("dropout", "p", p)
    if not training or p == 0:
        return x
    kept = random.random(x.shape, dtypes.float32, device=x.device) >= p
    scaled = x.astype(dtypes.float32) * (1 / (1 - p) if p < 1 else 0.0)
    result = (scaled * kept).astype(x.dtype)
    return stored("dropout", input, result) if inplace else result
