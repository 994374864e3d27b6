"""Qwen2 and Qwen2.5: queries, keys and values have biases."""

from metalcore.llm.layers import Attention, Network
from metalcore.llm.weights import Weights


def build(weights: Weights) -> Network:
    layers = range(len(weights.config.kv_heads))
    return Network(weights, [Attention(weights, layer, biases=True) for layer in layers])
