"""LFM2: most layers mix tokens with a gated short convolution, and the rest attend."""

from metalcore.llm.layers import Attention, Network, ShortConv
from metalcore.llm.weights import Weights


def build(weights: Weights) -> Network:
    mixers = [
        Attention(weights, layer, head_norms=True) if kv_heads else ShortConv(weights, layer)
        for layer, kv_heads in enumerate(weights.config.kv_heads)
    ]
    return Network(weights, mixers, final_norm="token_embd_norm")
