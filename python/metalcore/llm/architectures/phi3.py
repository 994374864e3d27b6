"""Phi-3 and Phi-4: Llama, with queries, keys and values in one matrix, and gates and values in
another."""

from functools import partial

from metalcore.llm.layers import Attention, Block, Decoder, GatedFeedForward
from metalcore.llm.weights import Weights


def build(weights: Weights) -> Decoder:
    config = weights.config

    def block(layer: int) -> Block:
        gate, up = f"blk.{layer}.ffn_gate", f"blk.{layer}.ffn_up"
        weights.split(up, config.width, {gate: config.feed_forward, up: config.feed_forward})
        return Block(weights, layer, partial(Attention, joined=True), GatedFeedForward)

    return Decoder(weights, block)
