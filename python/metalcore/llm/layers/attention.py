"""Grouped-query attention over a paged cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from metalcore import nn
from metalcore.array.core import Array
from metalcore.array.joining import concat
from metalcore.graph import dtypes
from metalcore.llm.batch import PAGE, TokenBatch
from metalcore.llm.kernels.products import Input
from metalcore.llm.layers.decoder import PageSpec
from metalcore.llm.layers.projection import Projection, Projections
from metalcore.llm.rotary import rotated, turns_of
from metalcore.llm.weights import WeightLoader
from metalcore.nn.attention.pages import places_of, write_at

LARGEST_HEAD = 256


def _ragged(batch: TokenBatch[Array]) -> nn.Batch:
    return nn.Batch(batch.tables, batch.starts, batch.positions)


class SelfAttention:
    """Its window, its rotary embedding, its scale and its soft cap are those of the config."""

    rewinds = True

    def __init__(
        self,
        weights: WeightLoader,
        layer: int,
        *,
        biased: bool = False,
        head_norms: bool = False,
        sinks: bool = False,
        joined: bool = False,
    ) -> None:
        """`joined` says that the file has queries, keys and values in one matrix."""
        config, at = weights.config, f"blk.{layer}.attn_"
        heads, self.kv_heads, self.size = config.heads, config.kv_heads[layer], config.head_size
        if not self.kv_heads or heads % self.kv_heads:
            raise weights.error(f"expected KV heads that divide {heads} heads, got {self.kv_heads}")
        if self.size % 8 or not 0 < self.size <= LARGEST_HEAD:
            raise weights.error(
                f"expected heads of 8 to {LARGEST_HEAD} elements, in steps of 8, got {self.size}"
            )
        counts = {"q": heads, "k": self.kv_heads, "v": self.kv_heads}
        rows = {at + name: count * self.size for name, count in counts.items()}
        if joined:
            weights.split(f"{at}qkv", config.width, rows)
        self.qkv = Projections(weights, rows, config.width, biased=biased)
        self.output = Projection(weights, {f"{at}output": config.width}, heads * self.size)
        self.projections = [*self.qkv.projections, self.output]
        self.gains, self.eps = None, config.eps
        if head_norms:
            gains = [(f"{at}{x}_norm.weight", (self.size,)) for x in "qk" for _ in range(counts[x])]
            self.gains = weights.joined_floats(gains)
        self.sinks = weights.floats(f"{at}sinks.weight", heads) if sinks else None
        self.options = config.attention_scale, config.windows[layer], config.attention_cap
        self.rotary = rotary = config.rotaries[layer]
        if rotary is not None:
            self.frequencies = weights.constant(rotary.frequencies.astype(np.float32))
        self.kind = rotary, self.kv_heads

    def stores(self, format: Literal["f16", "q8_0"]) -> list[PageSpec]:
        rows = 2, self.kv_heads, PAGE
        if format == "f16":
            return [PageSpec((*rows, self.size), dtypes.float16)]
        scales = PageSpec((*rows, self.size // 32), dtypes.float16)
        return [PageSpec((*rows, self.size), dtypes.int8), scales]

    def prepare(self, batch: TokenBatch[Array], cache: Sequence[Array]) -> list[Array]:
        places = places_of(nn.Pages(*cache), _ragged(batch))
        if self.rotary is None:
            return [places]
        return [places, turns_of(batch.positions, self.frequencies, self.rotary.magnitude)]

    def __call__(
        self, x: Input, batch: TokenBatch[Array], cache: Sequence[Array], prepared: Sequence[Array]
    ) -> Array:
        tokens, pages = len(batch.ids), nn.Pages(*cache)
        q, k, v = (each.reshape(tokens, -1, self.size) for each in self.qkv(x))
        both = concat([q, k], axis=1)
        if self.gains is not None:
            both = nn.rms_norm(both, self.size, None, self.eps) * self.gains.reshape(-1, self.size)
        if self.rotary is not None:
            both = rotated(both, prepared[1], self.rotary.split)
        q, k = both[:, : -self.kv_heads], both[:, -self.kv_heads :]
        write_at(pages, k, v, prepared[0])
        mixed = nn.paged_attention(q, pages, _ragged(batch), *self.options, self.sinks)
        return self.output(mixed.reshape(tokens, -1))
