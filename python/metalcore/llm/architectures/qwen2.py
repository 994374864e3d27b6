"""Qwen2 and Qwen2.5: queries, keys and values have biases."""

from functools import partial

from metalcore.llm.layers import Decoder, DecoderBlock, GatedFeedForward, SelfAttention
from metalcore.llm.weights import WeightLoader


def build(weights: WeightLoader) -> Decoder:
    attention = partial(SelfAttention, biased=True)
    return Decoder(weights, lambda layer: DecoderBlock(weights, layer, attention, GatedFeedForward))
