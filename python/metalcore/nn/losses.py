"""Losses, with PyTorch's arguments. Those of 16-bit inputs are computed and given in float32."""

from __future__ import annotations

import math
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.creation import arange
from metalcore.array.manipulation import moveaxis
from metalcore.graph import dtypes
from metalcore.nn.arguments import operands, probability, require_shape
from metalcore.transforms.derivatives import stop_gradient

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "l1_loss",
    "mse_loss",
    "nll_loss",
]


def _operands(operation: str, reduction: str, input: Any, *others: Any) -> list[Any]:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{operation}: expected 'mean', 'sum' or 'none', got {reduction!r}")
    x, *rest = operands(operation, input, *others)
    if x is None or dtypes.kind_of(x.dtype) != "f" or rest[0] is None:
        got = getattr(x, "dtype", None), getattr(rest[0], "dtype", None)
        raise TypeError(f"{operation}: expected floats and a target, got {got[0]} and {got[1]}")
    return [x.astype(dtypes.result_type(x, dtypes.float32), copy=False), *rest]


def _paired(operation: str, reduction: str, input: Any, *others: Any) -> list[Any]:
    x, *rest = _operands(operation, reduction, input, *others)
    require_shape(operation, "target", rest[0], x.shape, "the input")
    return [x, *(None if y is None else y.astype(x.dtype, copy=False) for y in rest)]


def _reduced(losses: Array, reduction: str, weight: Array | None = None) -> Array:
    losses = losses if weight is None else losses * weight
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Array:
    """The squared difference. The target has the input's shape."""
    x, y = _paired("mse_loss", reduction, input, target)
    return _reduced(ew.square(x - y), reduction)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Array:
    """The absolute difference."""
    x, y = _paired("l1_loss", reduction, input, target)
    return _reduced(abs(x - y), reduction)


def _floored_log(p: Array, log: Any, edge: int) -> Array:
    """At least -100. Where that holds it up, its slope is steep and finite, and points inward."""
    tiny = abs(p - edge) < math.exp(-100)
    steep = (p - stop_gradient(p)) * (1e12 * (1 - 2 * edge)) - 100
    return ew.where(tiny & (p >= 0), steep, log(ew.where(tiny, 0.5, p)))


def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> Array:
    """Of probabilities. Logarithms stop at -100, and an input outside 0 to 1 gives NaN."""
    p, y, weight = _paired("binary_cross_entropy", reduction, input, target, weight)
    yes, no = _floored_log(p, ew.log, 0), _floored_log(p, lambda q: ew.log1p(-q), 1)
    return _reduced((y - 1) * no - y * yes, reduction, weight)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Array:
    """`binary_cross_entropy` of `sigmoid(input)`, which stays exact for large inputs."""
    name = "binary_cross_entropy_with_logits"
    x, y, weight, positive = _paired(name, reduction, input, target, weight, pos_weight)
    yes = y if positive is None else y * positive
    return _reduced(yes * ew.logaddexp(-x, 0) + (1 - y) * ew.logaddexp(x, 0), reduction, weight)


def _classes_last(operation: str, x: Array, weight: Array | None) -> tuple[Array, Array | None]:
    if not x.ndim or not x.shape[x.ndim > 1]:
        raise ValueError(f"{operation}: expected input (C,) or (N, C, ...), got {x.shape}")
    x = moveaxis(x, int(x.ndim > 1), -1)
    require_shape(operation, "weight", weight, x.shape[-1:], "the classes")
    return x, None if weight is None else weight.astype(x.dtype, copy=False)


def _of_labels(
    operation: str,
    logs: Array,
    labels: Array,
    weight: Array | None,
    ignored: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Array:
    if labels.dtype.kind not in "iu":
        raise TypeError(f"{operation}: expected integer classes for target, got {labels.dtype}")
    require_shape(operation, "target", labels, logs.shape[:-1], "the input")
    count, labels = logs.shape[-1], labels.astype(dtypes.int64)
    classes, used = arange(count, device=logs.device), labels != ignored
    # Indexing reports a class that is out of range. Comparing keeps the gradient elementwise.
    labels = classes[ew.where(used, ew.where(labels < 0, count, labels), 0)[..., None]]
    losses = -ew.where(classes == labels, logs, 0).sum(-1)
    shares = used.astype(logs.dtype)
    if weight is not None:
        shares = shares * weight[labels[..., 0:1]][..., 0]
        losses = losses * shares
    if smoothing:
        spread = (logs if weight is None else logs * weight).mean(-1)
        losses = (1 - smoothing) * losses - smoothing * spread
    losses = ew.where(used, losses, 0)
    return losses.sum() / shares.sum() if reduction == "mean" else _reduced(losses, reduction)


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Array:
    """Of log probabilities (N, C, ...) and classes (N, ...)."""
    x, labels, weight = _operands("nll_loss", reduction, input, target, weight)
    x, weight = _classes_last("nll_loss", x, weight)
    return _of_labels("nll_loss", x, labels, weight, ignore_index, reduction)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """Of logits (N, C, ...), and classes (N, ...) or probabilities of the logits' shape."""
    name = "cross_entropy"
    given, y, weight = _operands(name, reduction, input, target, weight)
    smoothing = probability(name, "label_smoothing", label_smoothing)
    x, weight = _classes_last(name, given, weight)
    shifted = x - stop_gradient(x).max(-1, keepdims=True)
    logs = shifted - ew.log(ew.exp(shifted).sum(-1, keepdims=True))
    if dtypes.kind_of(y.dtype) != "f":
        return _of_labels(name, logs, y, weight, ignore_index, reduction, smoothing)
    require_shape(name, "target", y, given.shape, "probabilities")
    y = _classes_last(name, y, None)[0].astype(x.dtype) * (1 - smoothing) + smoothing / x.shape[-1]
    return _reduced(-(logs * (y if weight is None else y * weight)).sum(-1), reduction)
