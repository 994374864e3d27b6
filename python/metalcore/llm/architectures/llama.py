"""Llama, and models of its shape such as SmolLM2."""

from metalcore.llm.layers import Attention, Network
from metalcore.llm.weights import Weights


def build(weights: Weights) -> Network:
    layers = range(len(weights.config.kv_heads))
    return Network(weights, [Attention(weights, layer) for layer in layers])
