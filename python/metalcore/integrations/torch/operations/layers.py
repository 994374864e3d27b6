"""Products, attention, softmax and normalisation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import metalcore as mc
from metalcore import Array, nn
from metalcore.array.linalg.products import multiply
from metalcore.integrations.torch.operations.order import converted, in_order, widened
from metalcore.integrations.torch.operations.table import define, implements

define(mm=mc.matmul, bmm=mc.matmul, matmul=mc.matmul)


@implements("addmm", "baddbmm")
def _add_product(term: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Any:
    sums = multiply(a, b, unrounded=True)
    sums = sums if alpha == 1 else sums * alpha
    return sums if beta == 0 else sums + (widened(term) if beta == 1 else widened(term) * beta)


@implements("linear")
def _linear(x: Array, weight: Array, bias: Array | None) -> Any:
    if bias is not None and min(x.ndim, weight.ndim) > 1:
        return _add_product(bias, x, weight.T)
    return x @ weight.T if bias is None else x @ weight.T + bias


@implements("scaled_dot_product_attention", "metalcore.attention")
def _attention(*args: Any, **options: Any) -> Array:
    return nn.scaled_dot_product_attention(*args, **options)


@implements("metalcore.attention_backward")
def _attention_backward(g: Array, q: Array, k: Array, v: Array, *rest: Any) -> Any:
    return mc.vjp(lambda *qkv: _attention(*qkv, *rest), q, k, v)[1](g)


def _shifted(x: Array, dim: int) -> Array:
    x = mc.atleast_1d(widened(x))
    return x - mc.stop_gradient(x).max(dim, keepdims=True) if x.size else x


@implements("_softmax")
def _softmax(x: Array, dim: int, half_to_float: bool) -> Any:
    weights = mc.exp(_shifted(x, dim))
    return (weights * (1 / weights.sum(dim, keepdims=True))).reshape(x.shape)


@implements("_log_softmax")
def _log_softmax(x: Array, dim: int, half_to_float: bool) -> Any:
    shifted = _shifted(x, dim)
    return (shifted - mc.log(mc.exp(shifted).sum(dim, keepdims=True))).reshape(x.shape)


def _moments(x: Array, axes: Sequence[int]) -> tuple[Array, Array]:
    """The mean and the variance."""
    count = math.prod(x.shape[axis] for axis in axes) or 1
    mean = x.sum(tuple(axes), keepdims=True) / count
    return mean, mc.square(x - mean).sum(tuple(axes), keepdims=True) / count


def _affine(x: Array, weight: Array | None, bias: Array | None, after: int = 0) -> Any:
    """The parameters stop short of the last `after` axes."""
    for apply, term in ((mc.multiply, weight), (mc.add, bias)):
        if term is not None:
            x = in_order(apply, x, converted(term, x.dtype)[..., *[None] * after])
    return x


@implements("native_layer_norm")
def _layer_norm(x: Array, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    x = widened(x)
    mean, variance = _moments(x, range(x.ndim - len(shape), x.ndim))
    scale = 1 / mc.sqrt(variance + eps)
    return _affine((x - mean) * scale, weight, bias), mean, scale


@implements("native_group_norm")
def _group_norm(
    x: Array, weight: Any, bias: Any, count: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    rows = widened(x).reshape(count, groups, channels // groups, area)
    mean, variance = _moments(rows, (2, 3))
    scale = 1 / mc.sqrt(variance + eps)
    normal = in_order(lambda x, mean, scale: (x - mean) * scale, rows, mean, scale)
    return (
        _affine(normal.reshape(x.shape), weight, bias, x.ndim - 2),
        mean[..., 0, 0],
        scale[..., 0, 0],
    )
