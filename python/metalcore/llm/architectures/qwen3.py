"""Qwen3: each head of the queries and keys is normalised."""

from metalcore.llm.layers import Attention, Network
from metalcore.llm.weights import Weights


def build(weights: Weights) -> Network:
    layers = range(len(weights.config.kv_heads))
    return Network(weights, [Attention(weights, layer, head_norms=True) for layer in layers])
