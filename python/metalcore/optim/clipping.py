"""Bounds on gradients. Neither waits for the device."""

from __future__ import annotations

from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.joining import stack
from metalcore.graph import dtypes
from metalcore.transforms.arguments import differentiable
from metalcore.transforms.trees import flatten


def _checked(operation: str, gradients: Any, bound: float) -> list[Array]:
    leaves = differentiable(operation, flatten(gradients)[0])
    if not leaves or not bound >= 0:
        raise ValueError(
            f"{operation}: expected gradients and a bound of at least 0, got {len(leaves)} "
            f"gradients and {bound}"
        )
    return leaves


def clip_grad_norm(gradients: Any, max_norm: float) -> tuple[Any, Array]:
    """The gradients, scaled down to a joint 2-norm of at most `max_norm`, and the norm they had."""
    leaves = _checked("clip_grad_norm", gradients, max_norm)
    wide = [g.astype(dtypes.result_type(g, dtypes.float32), copy=False) for g in leaves]
    norm = ew.sqrt(stack([ew.square(abs(g)).sum() for g in wide]).sum())
    scale = ew.minimum(max_norm / (norm + 1e-6), 1)
    scaled = ((x * scale).astype(g.dtype, copy=False) for x, g in zip(wide, leaves, strict=True))
    return flatten(gradients)[1].of(scaled), norm


def clip_grad_value(gradients: Any, clip_value: float) -> Any:
    """The gradients, with each element held within `clip_value` of zero."""
    leaves = _checked("clip_grad_value", gradients, clip_value)
    return flatten(gradients)[1].of(g.clip(-clip_value, clip_value) for g in leaves)
