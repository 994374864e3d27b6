"""Activations. Each is an elementwise expression in float32, so it fuses with its neighbours."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array.core import Array, apply
from metalcore.array.joining import split
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of
from metalcore.graph.memo import memoized
from metalcore.graph.operations import Operation
from metalcore.nn.arguments import floats

__all__ = [
    "elu",
    "gelu",
    "glu",
    "hardswish",
    "leaky_relu",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "softplus",
    "swish",
    "tanh",
]

# They differ from NumPy's in their derivatives: none at a bound, and no NaN after an overflow.
_AT_LEAST = Operation("at_least", np.maximum, f="ops::maximum")
_AT_MOST = Operation("at_most", np.minimum, f="ops::minimum")
_EXP = Operation("bounded_exp", np.exp, f="math::exp")


def _apply(
    name: str, input: Any, formula: Callable[[Array], Array], inplace: bool = False
) -> Array:
    x: Array = floats(name, input=input)[0]
    if last := x._of_channels_last:
        x = x.transpose(0, 2, 3, 1)
    result = formula(x.astype(dtypes.float32, copy=False)).astype(x.dtype, copy=False)
    result = result.transpose(0, 3, 1, 2) if last else result
    return stored(name, input, result) if inplace else result


def stored(operation: str, input: Any, result: Array) -> Array:
    """`input`, with `result` written to it."""
    if not isinstance(input, Array):
        raise TypeError(f"{operation}: expected an Array with inplace, got {type(input).__name__}")
    input[...] = result
    return input


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + apply(_EXP, -x))


def _relu6(x: Array) -> Array:
    return apply(_AT_MOST, apply(_AT_LEAST, x, 0), 6)


@memoized
def relu(input: Any, inplace: bool = False) -> Array:
    """max(x, 0)."""
    return _apply("relu", input, lambda x: apply(_AT_LEAST, x, 0), inplace)


@memoized
def relu6(input: Any, inplace: bool = False) -> Array:
    """x, held between 0 and 6."""
    return _apply("relu6", input, _relu6, inplace)


@memoized
def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Array:
    """x, times `negative_slope` where it is negative."""
    slope = float(negative_slope)
    return _apply("leaky_relu", input, lambda x: ew.where(x > 0, x, x * slope), inplace)


@memoized
def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Array:
    """x where it is positive, else alpha (e^x - 1)."""

    def formula(x: Array) -> Array:
        return ew.where(x > 0, x, float(alpha) * ew.expm1(ew.where(x > 0, 0, x)))

    return _apply("elu", input, formula, inplace)


@memoized
def sigmoid(input: Any) -> Array:
    """1 / (1 + e^-x)."""
    return _apply("sigmoid", input, _sigmoid)


@memoized
def tanh(input: Any) -> Array:
    """The hyperbolic tangent."""
    return _apply("tanh", input, ew.tanh)


@memoized
def silu(input: Any, inplace: bool = False) -> Array:
    """x sigmoid(x). Also called `swish`."""
    return _apply("silu", input, lambda x: x * _sigmoid(x), inplace)


swish = silu


@memoized
def hardswish(input: Any, inplace: bool = False) -> Array:
    """x relu6(x + 3) / 6."""
    return _apply("hardswish", input, lambda x: x * _relu6(x + 3) / 6, inplace)


@memoized
def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """log(1 + e^(beta x)) / beta, or x where beta x passes `threshold`."""

    def formula(x: Array) -> Array:
        return ew.where(x * beta > threshold, x, ew.logaddexp(x * beta, 0) / beta)

    return _apply("softplus", input, formula)


@memoized
def glu(input: Any, dim: int = -1) -> Array:
    """The first half along an axis, times the sigmoid of the second."""

    def formula(x: Array) -> Array:
        if x.shape[axis_of("glu", dim, x.ndim)] % 2:
            raise ValueError(f"glu: expected an even size on axis {dim}, got shape {x.shape}")
        first, second = split(x, 2, dim)
        return first * _sigmoid(second)

    return _apply("glu", input, formula)


# NumPy has no erf; its dtypes follow those of tanh.
_ERF = Operation("erf", np.tanh, f="math::erf")
_GELUS: dict[str, Callable[[Array], Array]] = {
    "none": lambda x: 0.5 * x * (1 + apply(_ERF, x * math.sqrt(0.5))),
    "tanh": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)),
}


def gelu_form(approximate: str) -> str:
    if approximate not in tuple(_GELUS):
        raise ValueError(f"gelu: expected 'none' or 'tanh' for approximate, got {approximate!r}")
    return approximate


@memoized
def gelu(input: Any, approximate: str = "none") -> Array:
    """x times the normal distribution function, exactly or with `approximate="tanh"`."""
    return _apply("gelu", input, _GELUS[gelu_form(approximate)])
