"""The linear layer."""

from __future__ import annotations

from typing import Any

from metalcore.array.core import Array
from metalcore.array.linalg.products import matmul, multiply
from metalcore.graph.memo import memoized
from metalcore.nn.arguments import floats
from metalcore.nn.epilogue import IDENTITY, Activation, activation_of, finished

__all__ = ["linear"]


def linear(input: Any, weight: Any, bias: Any = None, *, activation: Any = None) -> Array:
    """activation(input @ weight.T + bias), rounded once. `weight` is (out, in), or (in,)."""
    return _linear(input, weight, bias, *activation_of("linear", activation))


@memoized
def _linear(input: Any, weight: Any, bias: Any, *activation: Any) -> Array:
    x, w, b = floats("linear", input=input, weight=weight, bias=bias)
    fused = Activation(*activation)
    if w is None or w.ndim not in (1, 2) or x.shape[-1:] != w.shape[-1:]:
        raise ValueError(
            "linear: expected input (..., in) and weight (out, in), got "
            f"{x.shape} and {getattr(w, 'shape', None)}"
        )
    if b is not None and b.shape not in (w.shape[:-1], (), (1,)):
        raise ValueError(
            f"linear: expected bias of shape {w.shape[:-1]} for weight {w.shape}, got {b.shape}"
        )
    if b is None and fused == IDENTITY:
        return matmul(x, w.T)
    rows, columns = (v if v.ndim > 1 else v[None] for v in (x, w))
    sums = multiply(rows, columns.T, unrounded=True)
    return finished(sums, x.dtype, fused, b).reshape(x.shape[:-1] + w.shape[:-1])
