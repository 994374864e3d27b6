"""Products, attention, softmax and normalisation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import metalcore as mc
from metalcore import Array, nn
from metalcore.array.linalg.products import multiply
from metalcore.integrations.torch.operations.order import converted, in_order, wide, widened
from metalcore.integrations.torch.operations.table import define, implements

_RUN, _WIDE = 8, 1024


def _product(a: Array, b: Array) -> Array:
    """The vendor's 16-bit product is several times as slow unless rows are whole runs of 16 bytes,
    so the last few of many columns, as a vocabulary may have, are a product of their own."""
    if b.ndim == 2 and b.itemsize == 2 and "vendor_gemm" in b.device.features:
        depth, columns = b.shape
        many = columns > _WIDE and a.size > _RUN * depth
        if many and columns % _RUN and b.strides == (2, 2 * depth) and not depth % _RUN:
            return mc.concat([a @ part for part in mc.split(b, [columns // _RUN * _RUN], 1)], -1)
    return mc.matmul(a, b)


define(mm=_product, bmm=_product, matmul=_product)


@implements("addmm", "baddbmm")
def _add_product(term: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Any:
    sums = widened(_product(a, b)) if alpha == 1 else multiply(a, b, unrounded=True) * alpha
    return sums if beta == 0 else sums + (widened(term) if beta == 1 else widened(term) * beta)


@implements("addbmm")
def _add_products(term: Array, a: Array, b: Array, **scales: float) -> Any:
    depth = len(b) * b.shape[1]
    rows = a.swapaxes(0, 1).reshape(a.shape[1], depth)
    return _add_product(term, rows, b.reshape(depth, b.shape[2]), **scales)


@implements("_trilinear")
def _trilinear(*args: Any) -> Any:
    """Three tensors, the axes that each lacks, and those to sum."""
    a, b, c = (mc.expand_dims(widened(args[n]), tuple(args[n + 3])) for n in range(3))
    return (a * b * c).sum(tuple(args[6]))


@implements("linear")
def _linear(x: Array, weight: Array, bias: Array | None) -> Any:
    if bias is not None and min(x.ndim, weight.ndim) > 1:
        return converted(_add_product(bias, x, weight.T), x.dtype)
    return _product(x, weight.T) if bias is None else x @ weight.T + bias


@implements("_grouped_mm", "transformers.grouped_mm_fallback")
def _grouped_product(a: Array, b: Array, ends: Array | None, *rest: Any) -> Any:
    """Each run of rows by its own matrix, as in a mixture of experts."""
    if ends is None:
        return a @ b
    if (a.ndim, b.ndim) != (2, 3):
        raise NotImplementedError(
            f"grouped_mm: expected rows and a stack of matrices, got {a.shape} and {b.shape}"
        )
    groups = (mc.arange(len(a), device=a.device)[:, None] >= ends).sum(1)
    chosen = widened(b.mT)[mc.minimum(groups, len(b) - 1)]
    return mc.where(groups[:, None] < len(b), (widened(a)[:, None] * chosen).sum(2), 0)


@implements("transformers.grouped_mm_fallback_backward")
def _grouped_product_backward(a: Array, b: Array, ends: Array, g: Array) -> Any:
    return mc.vjp(lambda a, b: _grouped_product(a, b, ends), a, b)[1](g.astype(wide(g.dtype)))


@implements("scaled_dot_product_attention", "metalcore.attention")
def _attention(*args: Any, **options: Any) -> Any:
    return nn.scaled_dot_product_attention(*args, **options)


@implements("metalcore.attention_backward")
def _attention_backward(g: Array, q: Array, k: Array, v: Array, *rest: Any) -> Any:
    return mc.vjp(lambda *qkv: _attention(*qkv, *rest), q, k, v)[1](g)


def _shifted(x: Array, dim: int) -> Any:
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


@implements("_native_multi_head_attention")
def _multihead(
    query: Array,
    key: Array,
    value: Array,
    width: int,
    heads: int,
    weight: Array,
    bias: Array,
    out_weight: Array,
    out_bias: Array,
    hidden: Array | None,
    need_weights: bool,
    averaged: bool,
    mask_type: int | None,
) -> Any:
    """What `nn.MultiheadAttention` calls in evaluation. A mask of type 1 is (batch, keys)."""
    q, k, v = (
        _linear(x, w, b).reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)
        for x, w, b in zip((query, key, value), mc.split(weight, 3), mc.split(bias, 3), strict=True)
    )
    seen = None if hidden is None else (hidden[:, None, None] if mask_type == 1 else hidden) == 0
    joined = _attention(q, k, v, seen).swapaxes(1, 2).reshape(query.shape)
    result = _linear(joined, out_weight, out_bias)
    if not need_weights:
        return result, None
    scores = multiply(q, k.mT, unrounded=True) / math.sqrt(width / heads)
    weights = _softmax(scores if seen is None else mc.where(seen, scores, -math.inf), -1, False)
    return result, weights.mean(1) if averaged else weights


@implements("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Array, *args: Any) -> Any:
    """What `nn.TransformerEncoderLayer` calls in evaluation."""
    gelu, norm_first, eps = args[6:9]
    first, second, up, down, (mask, mask_type) = (args[n : n + 2] for n in range(9, 19, 2))

    def feed(x: Array) -> Any:
        return _linear((nn.gelu if gelu else nn.relu)(_linear(x, *up)), *down)

    def attend(x: Array) -> Any:
        how: tuple[Any, ...] = *args[:6], mask, False, False, mask_type
        return _multihead(x, x, x, *how)[0]

    for block, affine in (attend, first), (feed, second):
        norm = partial(
            nn.layer_norm, normalized_shape=args[0], weight=affine[0], bias=affine[1], eps=eps
        )
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x


@implements("_weight_norm_interface_backward")
def _weight_norm_backward(g: Array, v: Array, size: Array, norm: Array, dim: int) -> Any:
    g, unit = widened(g), widened(v) / widened(norm)
    along = (g * unit).sum(tuple(a for a in range(v.ndim) if a != dim), keepdims=True)
    return widened(size) / widened(norm) * (g - unit * along), along.reshape(size.shape)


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
