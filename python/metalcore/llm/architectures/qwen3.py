"""Qwen3: each head of the queries and keys is normalised. In Qwen3-MoE, layers have experts."""

from functools import partial

from metalcore.llm.layers import Decoder, DecoderBlock, Experts, GatedFeedForward, SelfAttention
from metalcore.llm.weights import WeightLoader


def build(weights: WeightLoader) -> Decoder:
    def block(layer: int) -> DecoderBlock:
        feed_forward = Experts if weights.config.is_routed(layer) else GatedFeedForward
        return DecoderBlock(weights, layer, partial(SelfAttention, head_norms=True), feed_forward)

    return Decoder(weights, block)
