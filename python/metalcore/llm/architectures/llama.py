"""Llama, and the models that differ from it only in their config: Mistral has a sliding window, and
SmolLM3 has layers with no rotary embedding."""

from metalcore.llm.layers import Decoder, DecoderBlock, GatedFeedForward, SelfAttention
from metalcore.llm.weights import WeightLoader


def build(weights: WeightLoader) -> Decoder:
    return Decoder(
        weights, lambda layer: DecoderBlock(weights, layer, SelfAttention, GatedFeedForward)
    )
