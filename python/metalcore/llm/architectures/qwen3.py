"""Qwen3: each head of the queries and keys is normalised. In Qwen3-MoE, layers have experts."""

from functools import partial

from metalcore.llm.layers import Attention, Block, Decoder, Experts, GatedFeedForward
from metalcore.llm.weights import Weights


def build(weights: Weights) -> Decoder:
    def block(layer: int) -> Block:
        feed_forward = Experts if weights.config.is_routed(layer) else GatedFeedForward
        return Block(weights, layer, partial(Attention, head_norms=True), feed_forward)

    return Decoder(weights, block)
