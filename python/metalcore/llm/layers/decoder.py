"""A stack of blocks between an embedding and an output head."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from metalcore.array.core import Array
from metalcore.array.elementwise import tanh
from metalcore.graph.dtypes import DType
from metalcore.llm.batch import TokenBatch
from metalcore.llm.kernels.products import Input
from metalcore.llm.layers.norms import DecoderRmsNorm
from metalcore.llm.layers.projection import Projection
from metalcore.llm.weights import WeightLoader


class PageSpec(NamedTuple):
    """One page of an array of the cache."""

    shape: tuple[int, ...]
    dtype: DType


class Mixer(Protocol):
    """What lets a token see those before it."""

    projections: list[Projection]
    """In the order of their use."""
    rewinds: bool
    """Whether a sequence can go on from any of a page's tokens, and not only from its last."""

    @property
    def kind(self) -> Hashable:
        """Mixers of one kind share what one of them prepares."""

    def stores(self, format: Any) -> list[PageSpec]: ...

    def prepare(self, batch: TokenBatch[Array], cache: Sequence[Array]) -> list[Array]: ...

    def __call__(
        self, x: Input, batch: TokenBatch[Array], cache: Sequence[Array], prepared: Sequence[Array]
    ) -> Array: ...


class FeedForward(Protocol):
    projections: list[Projection]

    def __call__(self, x: Input) -> Array: ...


Norm = Callable[[WeightLoader, str], DecoderRmsNorm]


class DecoderBlock:
    """A mixer and then a feed-forward layer. Each reads a norm of the stream and adds to it."""

    def __init__(
        self,
        weights: WeightLoader,
        layer: int,
        mixer: Callable[[WeightLoader, int], Mixer],
        feed_forward: Callable[[WeightLoader, int], FeedForward],
        norm: Norm = DecoderRmsNorm,
        second_norm: str = "ffn_norm",
    ) -> None:
        self.mixer_norm = norm(weights, f"blk.{layer}.attn_norm")
        self.mixer = mixer(weights, layer)
        self.feed_forward_norm = norm(weights, f"blk.{layer}.{second_norm}")
        self.feed_forward = feed_forward(weights, layer)

    def __call__(self, x: Array, *step: Any) -> Array:
        x = x + self.mixer(self.mixer_norm.ahead_of_product(x), *step)
        return x + self.feed_forward(self.feed_forward_norm.ahead_of_product(x))


class Decoder:
    def __init__(
        self,
        weights: WeightLoader,
        block: Callable[[int], DecoderBlock],
        norm: Norm = DecoderRmsNorm,
        final_norm: str = "output_norm",
    ) -> None:
        """`block` makes the block of a layer."""
        config = weights.config
        self.embedding = weights.matrix({"token_embd.weight": config.vocabulary}, config.width)
        self.blocks = [block(layer) for layer in range(config.layers)]
        self.norm = norm(weights, final_norm)
        tied = None if "output.weight" in weights else self.embedding
        self.head = Projection(weights, {"output": config.vocabulary}, config.width, matrix=tied)
        self.cap = config.logit_cap
        projections = [
            x for b in self.blocks for x in (*b.mixer.projections, *b.feed_forward.projections)
        ]
        for projection, following in itertools.pairwise([*projections, self.head]):
            projection.ahead = None if following.matrix.coding.experts else following.matrix

    def embed(self, batch: TokenBatch[Array]) -> Array:
        return self.embedding.take(batch.ids)

    def logits(self, x: Array) -> Array:
        logits = self.head(self.norm.ahead_of_product(x))
        return logits if self.cap is None else self.cap * tanh(logits / self.cap)
