"""Phi-3 and Phi-4: Llama, with queries, keys and values in one matrix, and gates and values in
another."""

from functools import partial

from metalcore.llm.layers import Decoder, DecoderBlock, GatedFeedForward, SelfAttention
from metalcore.llm.weights import WeightLoader


def build(weights: WeightLoader) -> Decoder:
    config = weights.config

    def block(layer: int) -> DecoderBlock:
        gate, up = f"blk.{layer}.ffn_gate", f"blk.{layer}.ffn_up"
        weights.split(up, config.width, {gate: config.feed_forward, up: config.feed_forward})
        return DecoderBlock(weights, layer, partial(SelfAttention, joined=True), GatedFeedForward)

    return Decoder(weights, block)
