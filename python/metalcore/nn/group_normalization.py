"""Normalisation of groups of channels, of single channels, and to unit length."""

from __future__ import annotations

from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.linalg.norms import vector_norm
from metalcore.graph import dtypes
from metalcore.graph.memo import memoized
from metalcore.nn.arguments import count, floats, operands, require_shape
from metalcore.nn.normalization import layer_norm

__all__ = ["group_norm", "instance_norm", "normalize"]


def _in_groups(
    name: str, input: Any, groups: int | None, weight: Any, bias: Any, eps: float
) -> Array:
    x, weight, bias = operands(name, input, weight, bias)
    (x,) = floats(name, input=x)
    if x.ndim < 2 + (groups is None) or x.shape[1] % (groups or 1):
        raise ValueError(
            f"{name}: expected input (N, C, ...) whose channels divide into groups of one size, "
            f"got {x.shape}" + f" and {groups} groups" * bool(groups)
        )
    require_shape(name, "weight", weight, x.shape[1:2], f"input {x.shape}")
    require_shape(name, "bias", bias, x.shape[1:2], f"input {x.shape}")
    if not x.size:
        return x.copy()  # type: ignore[no-any-return]
    rows = x.astype(dtypes.float32, copy=False).reshape(len(x), groups or x.shape[1], -1)
    y, across = layer_norm(rows, rows.shape[2], eps=eps).reshape(x.shape), [1] * (x.ndim - 2)
    y = y if weight is None else y * weight.reshape(-1, *across)
    y = y if bias is None else y + bias.reshape(-1, *across)
    return y.astype(x.dtype, copy=False)


@memoized
def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Array:
    """Normalises each group of each example's channels, for input (N, C, ...)."""
    groups = count("group_norm", "num_groups", num_groups)
    return _in_groups("group_norm", input, groups, weight, bias, eps)


@memoized
def instance_norm(input: Any, *, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Array:
    """Normalises each channel of each example by its own statistics. It keeps no running ones."""
    return _in_groups("instance_norm", input, None, weight, bias, eps)


@memoized
def normalize(input: Any, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Array:
    """`input` over its `p`-norm along `dim`, or over `eps` if that is larger."""
    x: Array = floats("normalize", input=input)[0]
    wide = x.astype(dtypes.float32, copy=False)
    norm = vector_norm(wide, axis=dim, keepdims=True, ord=p)
    return (wide / ew.maximum(norm, eps)).astype(x.dtype, copy=False)
