"""Llama, and the models that differ from it only in their config: Mistral has a sliding window, and
SmolLM3 has layers with no rotary embedding."""

from metalcore.llm.layers import Attention, Block, Decoder, GatedFeedForward
from metalcore.llm.weights import Weights


def build(weights: Weights) -> Decoder:
    return Decoder(weights, lambda layer: Block(weights, layer, Attention, GatedFeedForward))
