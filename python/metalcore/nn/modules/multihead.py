"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array import reductions
from metalcore.array.core import Array
from metalcore.array.creation import On, arange, zeros
from metalcore.array.joining import concat
from metalcore.array.manipulation import broadcast_to
from metalcore.graph import dtypes
from metalcore.nn.arguments import count, floats, operands, probability
from metalcore.nn.attention import scaled_dot_product_attention
from metalcore.nn.dense import linear
from metalcore.nn.modules.base import Module, weight_dtype
from metalcore.nn.modules.weighted import Linear, xavier
from metalcore.nn.noise import dropout
from metalcore.nn.softmax import softmax

__all__ = ["MultiheadAttention"]

_NAME = "MultiheadAttention"


def _additive(name: str, mask: Array, *shapes: tuple[int, ...]) -> Array:
    if mask.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise ValueError(f"{_NAME}: expected {name} of shape {wanted}, got {mask.shape}")
    if mask.dtype is dtypes.bool:
        return ew.where(mask, dtypes.float32.type(-math.inf), 0.0)
    if dtypes.kind_of(mask.dtype) != "f":
        raise TypeError(f"{_NAME}: expected bool or floats for {name}, got {mask.dtype}")
    return mask.astype(dtypes.float32, copy=False)


def _causal(queries: int, keys: int, like: Array) -> Array:
    return arange(keys, device=like.device) > arange(queries, device=like.device)[:, None]


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in each head, and projects the result.

    Inputs are (L, N, E), or (N, L, E) with `batch_first`, or (L, E). As in PyTorch's module, and
    unlike in `scaled_dot_product_attention`, a boolean mask is true where a key is left out.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.embed_dim = size = count(_NAME, "embed_dim", embed_dim)
        self.num_heads = count(_NAME, "num_heads", num_heads)
        if size % num_heads:
            raise ValueError(
                f"{_NAME}: expected an embed_dim that divides into {num_heads} heads, got {size}"
            )
        self.head_dim = size // num_heads
        self.kdim = size if kdim is None else count(_NAME, "kdim", kdim)
        self.vdim = size if vdim is None else count(_NAME, "vdim", vdim)
        self.dropout = probability(_NAME, "dropout", dropout)
        self.add_zero_attn, self.batch_first = add_zero_attn, batch_first

        dtype = weight_dtype(_NAME, dtype)
        joined = self.kdim == self.vdim == size
        self.in_proj_weight = xavier((3 * size, size), device, dtype) if joined else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if joined else xavier((size, n), device, dtype)
            for n in (size, self.kdim, self.vdim)
        )
        self.in_proj_bias = zeros(3 * size, dtype=dtype, device=device) if bias else None
        self.bias_k, self.bias_v = (
            xavier((size,), device, dtype).reshape(1, 1, size) if add_bias_kv else None
            for _ in "kv"
        )
        self.out_proj = Linear(size, size, bias, device, dtype)

    def _project(self, inputs: list[Array], same: bool) -> list[Array]:
        size, weight, bias = self.embed_dim, self.in_proj_weight, self.in_proj_bias
        parts = [slice(i * size, (i + 1) * size) for i in range(3)]
        if same and weight is not None:
            projected = linear(inputs[0], weight, bias)
            return [projected[..., part] for part in parts]
        apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        return [
            linear(x, own if weight is None else weight[part], None if bias is None else bias[part])
            for x, own, part in zip(inputs, apart, parts, strict=True)
        ]

    def _batch_first(self, x: Array) -> Array:
        return x[None] if x.ndim == 2 else x if self.batch_first else x.swapaxes(0, 1)

    def _check(self, query: Array, key: Array, value: Array) -> None:
        inputs, widths = (query, key, value), (self.embed_dim, self.kdim, self.vdim)
        if {x.ndim for x in inputs} in ({2}, {3}) and tuple(x.shape[-1] for x in inputs) == widths:
            q, k, v = (self._batch_first(x).shape for x in inputs)
            if q[0] == k[0] and k[:2] == v[:2]:
                return
        form = "(N, {}, {})" if self.batch_first else "({}, N, {})"
        wanted = ", ".join(map(form.format, "LSS", widths))
        raise ValueError(
            f"{_NAME}: expected query, key and value of shapes {wanted}, or all without N, got "
            f"{query.shape}, {key.shape}, {value.shape}"
        )

    def _mask(
        self, padding: Array | None, pairs: Array | None, q: Array, k: Array, batched: bool
    ) -> Array | None:
        """One additive mask that broadcasts to (N, heads, L, S)."""
        (batch, queries, _), keys, heads = q.shape, k.shape[1], self.num_heads
        if pairs is not None:
            pairs = _additive("attn_mask", pairs, (queries, keys), (batch * heads, queries, keys))
            pairs = pairs if pairs.ndim == 2 else pairs.reshape(batch, heads, queries, keys)
        if padding is None:
            return pairs
        padding = _additive("key_padding_mask", padding, (batch, keys) if batched else (keys,))
        padding = padding.reshape(batch, 1, 1, keys)
        return padding if pairs is None else pairs + padding

    def _extended(self, x: Array, learned: Array | None) -> Array:
        """Keys or values, followed by those that the module adds."""
        row = x.shape[0], 1, self.embed_dim
        added = [] if learned is None else [broadcast_to(learned, row)]
        added += [zeros(row, dtype=x.dtype, device=x.device)] if self.add_zero_attn else []
        return concat([x, *added], axis=1) if added else x

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Array, Array | None]:
        """The result and the attention weights. Only `need_weights=False` avoids an L x S matrix.

        `is_causal` stands in for a causal `attn_mask` where none is given.
        """
        *inputs, _ = floats(_NAME, query=query, key=key, value=value, weight=self.out_proj.weight)
        self._check(*inputs)
        _, padding, pairs = operands(_NAME, inputs[0], key_padding_mask, attn_mask)
        batched, extended = inputs[0].ndim == 3, self.bias_k is not None or self.add_zero_attn
        q, k, v = map(self._batch_first, self._project(inputs, query is key is value))
        if is_causal and pairs is None and (need_weights or extended):
            pairs = _causal(q.shape[1], k.shape[1], q)
        mask = self._mask(padding, pairs, q, k, batched)
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        if mask is not None and extended:
            added = zeros(
                (*mask.shape[:-1], k.shape[1] - mask.shape[-1]), mask.dtype, device=mask.device
            )
            mask = concat([mask, added], axis=-1)

        q, k, v = (
            x.reshape(*x.shape[:2], self.num_heads, self.head_dim).swapaxes(1, 2) for x in (q, k, v)
        )
        dropped, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = q.astype(dtypes.float32, copy=False) @ k.astype(dtypes.float32, copy=False).mT
            scores = scores / math.sqrt(self.head_dim)
            if mask is None:
                weights = softmax(scores, -1)
            else:
                blind = reductions.all(mask == -math.inf, axis=-1, keepdims=True)
                weights = ew.where(blind, 0.0, softmax(scores + mask, -1))
            weights = dropout(weights.astype(q.dtype, copy=False), dropped)
            heads = weights @ v
            weights = reductions.mean(weights, axis=1) if average_attn_weights else weights
        else:
            heads = scaled_dot_product_attention(
                q, k, v, mask, dropped, is_causal and pairs is None
            )

        result = self.out_proj(heads.swapaxes(1, 2).reshape(len(q), q.shape[2], self.embed_dim))
        if batched:
            return self._batch_first(result), weights
        return result[0], None if weights is None else weights[0]
