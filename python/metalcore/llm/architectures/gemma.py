"""Gemma: a norm after each sublayer as well as before it, GeGLU, and sliding windows on most layers.
Gemma 2 caps its attention's scores, and Gemma 3 normalises each head instead."""

from functools import partial
from typing import Any

from metalcore import nn
from metalcore.array.core import Array
from metalcore.llm.batch import TokenBatch
from metalcore.llm.layers import (
    Decoder,
    DecoderBlock,
    DecoderRmsNorm,
    GatedFeedForward,
    SelfAttention,
)
from metalcore.llm.weights import WeightLoader


def geglu(gate: Array, up: Array) -> Array:
    return nn.gelu(gate, approximate="tanh") * up


class Sandwich(DecoderBlock):
    def __init__(self, weights: WeightLoader, layer: int) -> None:
        attention = partial(SelfAttention, head_norms=weights.config.architecture == "gemma3")
        super().__init__(weights, layer, attention, partial(GatedFeedForward, gating=geglu))
        self.after_mixer = DecoderRmsNorm(weights, f"blk.{layer}.post_attention_norm")
        self.after_feed_forward = DecoderRmsNorm(weights, f"blk.{layer}.post_ffw_norm")

    def __call__(self, x: Array, *step: Any) -> Array:
        x = x + self.after_mixer(self.mixer(self.mixer_norm(x), *step))
        return x + self.after_feed_forward(self.feed_forward(self.feed_forward_norm(x)))


class Gemma(Decoder):
    def embed(self, batch: TokenBatch[Array]) -> Array:
        x = super().embed(batch)
        return x * float(x.shape[-1] ** 0.5)


def build(weights: WeightLoader) -> Decoder:
    return Gemma(weights, partial(Sandwich, weights))
