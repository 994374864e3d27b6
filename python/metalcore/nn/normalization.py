"""Layer, RMS and batch normalisation, with statistics in float32."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.graph.layout import Shape, shape_of
from metalcore.graph.memo import memoized
from metalcore.nn.arguments import floats, operands
from metalcore.transforms.derivatives import stop_gradient

__all__ = ["batch_norm", "layer_norm", "rms_norm"]

# Planes of batch normalisation: under the first they are not worth measuring apart, and over the
# second they are cut in pieces, which fit in registers or the cache and keep every core busy.
_SMALLEST_PLANE = 16
_LARGEST_PIECE = 2**13


def _parameters(name: str, x: Array, shape: tuple[int, ...], **given: Any) -> list[Any]:
    arrays = operands(name, x, *given.values())[1:]
    for what, array in zip(given, arrays, strict=True):
        if array is not None and dtypes.kind_of(array.dtype) != "f":
            raise TypeError(f"{name}: expected a floating-point {what}, got {array.dtype}")
        if array is not None and array.shape != shape:
            raise ValueError(
                f"{name}: expected {what} of shape {shape} for an input of shape {x.shape}, got {array.shape}"
            )
    return arrays


def _wide(x: Array) -> Array:
    return x.astype(dtypes.float32, copy=False)


def _mean(x: Array, axes: Shape) -> Array:
    return x.mean(axes, keepdims=True)


def _affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    x = x if weight is None else x * _wide(weight)
    return x if bias is None else x + _wide(bias)


def _centred(x: Array, axes: Shape) -> tuple[Array, Array]:
    """`x` less its mean, and that mean. Both come from differences with the first element, so that
    neither a large offset nor a constant row loses digits."""
    first = stop_gradient(x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))])
    moved = x - first
    rest = _mean(moved, axes)
    return moved - rest, first + rest


def _eps(name: str, eps: float) -> float:
    if not 0 <= eps <= 1e38:
        raise ValueError(f"{name}: expected a finite eps of zero or more, got {eps}")
    return eps


def _over_last_axes(
    name: str,
    input: Any,
    last: int | Sequence[int],
    weight: Any,
    bias: Any,
    eps: float,
    centred: bool,
) -> Array:
    x: Array = floats(name, input=operands(name, input, weight, bias)[0])[0]
    shape = shape_of(name, last)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"{name}: expected an input whose shape ends in {shape}, got {x.shape}")
    weight, bias = _parameters(name, x, shape, weight=weight, bias=bias)
    eps = _eps(name, eps)
    if not x.size:
        return x.copy()
    axes = tuple(range(x.ndim - len(shape), x.ndim))
    wide = _centred(_wide(x), axes)[0] if centred else _wide(x)
    scale = 1 / ew.sqrt(_mean(wide * wide, axes) + eps)
    return _affine(wide * scale, weight, bias).astype(x.dtype, copy=False)


@memoized
def layer_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Array:
    """`(x - mean) / sqrt(var + eps) * weight + bias`, with statistics over the last axes."""
    return _over_last_axes("layer_norm", input, normalized_shape, weight, bias, eps, centred=True)


@memoized
def rms_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, eps: float | None = None
) -> Array:
    """`x / sqrt(mean(x**2) + eps) * weight` over the last axes. `eps` defaults to float32's."""
    eps = float(np.finfo(np.float32).eps) if eps is None else eps
    return _over_last_axes("rms_norm", input, normalized_shape, weight, None, eps, centred=False)


def _moments(x: Array, last: bool) -> tuple[Array, Array | None, Array]:
    """Each channel's mean, perhaps in two terms, and its variance. Where it has planes, theirs come
    first, so `x` is read once."""
    width = math.prod(x.shape[2:])
    if last or width < _SMALLEST_PLANE or not x.contiguous:
        # About a constant near the mean, the derivative too needs only two passes.
        axes = (0, 1, 2) if last else (0, *range(2, x.ndim))
        near = _centred(_wide(stop_gradient(x)), axes)[1]
        moved = _wide(x) - near
        rest = _mean(moved, axes)
        return near, rest, _mean(moved * moved, axes) - rest * rest
    while width > _LARGEST_PIECE and width % 8 == 0:
        width //= 2
    within, means = _centred(_wide(x.reshape(*x.shape[:2], -1, width)), (3,))
    between, mean = _centred(means, (0, 2))
    return mean, None, _mean(_mean(within * within, (3,)) + between * between, (0, 2))


@memoized
def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalises each channel of [N, C, ...], by the running statistics or in training by its own.

    Training moves the running statistics in place, `momentum` of the way to the batch's mean and
    unbiased variance. They must then be Arrays, or both `None`.
    """
    name = "batch_norm"
    arrays = operands(name, input, running_mean, running_var, weight, bias)
    x: Array = floats(name, input=arrays[0])[0]
    if x.ndim < 2:
        raise ValueError(f"{name}: expected an input of shape [N, C, ...], got {x.shape}")
    kept = [r is not None for r in (running_mean, running_var)]
    if not all(kept) and (any(kept) or not training):
        raise ValueError(f"{name}: expected running_mean and running_var, or in training neither")
    if training and all(kept) and not (type(running_mean) is type(running_var) is Array):
        raise TypeError(
            f"{name}: expected Arrays for the running statistics, which training updates, "
            f"got {type(running_mean).__name__} and {type(running_var).__name__}"
        )
    *running, weight, bias = _parameters(
        name,
        x,
        x.shape[1:2],
        running_mean=running_mean,
        running_var=running_var,
        weight=weight,
        bias=bias,
    )
    eps = _eps(name, eps)
    if not x.size:
        return x.copy()
    (mean, variance), rest, count = running, None, x.size // x.shape[1]
    if training and count == 1:
        raise ValueError(
            f"{name}: expected more than one value for each channel in training, got shape {x.shape}"
        )
    if last := x._of_channels_last:
        x = x.transpose(0, 2, 3, 1)
    if training:
        moments: list[Any] = [m if m is None else m.reshape(-1) for m in _moments(x, last)]
        mean, rest, variance = moments
        if all(kept) and (rate := float(momentum)):
            whole = mean if rest is None else mean + rest
            shares = rate * whole, rate * count / (count - 1) * variance
            for target, share in zip(running, shares, strict=True):
                target[...] = (1 - rate) * _wide(target) + share
    scale = (1 if weight is None else _wide(weight)) / ew.sqrt(_wide(variance) + eps)
    if rest is not None:
        bias = (0 if bias is None else _wide(bias)) - rest * scale
    shape = (-1,) + (1,) * (0 if last else x.ndim - 2)
    centred = _wide(x) - _wide(mean).reshape(shape)
    shift = None if bias is None else bias.reshape(shape)
    result = _affine(centred, scale.reshape(shape), shift).astype(x.dtype, copy=False)
    return result.transpose(0, 3, 1, 2) if last else result
