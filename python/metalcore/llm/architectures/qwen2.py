"""Qwen2 and Qwen2.5: queries, keys and values have biases."""

from functools import partial

from metalcore.llm.layers import Attention, Block, Decoder, GatedFeedForward
from metalcore.llm.weights import Weights


def build(weights: Weights) -> Decoder:
    attention = partial(Attention, biased=True)
    return Decoder(weights, lambda layer: Block(weights, layer, attention, GatedFeedForward))
