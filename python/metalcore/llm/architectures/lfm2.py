"""LFM2: most layers mix tokens with a gated short convolution, and the rest attend. In LFM2-MoE, all
but the first layers have experts."""

from functools import partial

from metalcore import nn
from metalcore.array.core import Array
from metalcore.array.indexing import take_along_axis
from metalcore.llm.layers import (
    Decoder,
    DecoderBlock,
    Experts,
    GatedFeedForward,
    SelfAttention,
    ShortConvolution,
)
from metalcore.llm.weights import WeightLoader


class SigmoidExperts(Experts):
    """A bias that balances the load changes which experts are taken, and not their shares."""

    def __init__(self, weights: WeightLoader, layer: int) -> None:
        super().__init__(weights, layer)
        name = f"blk.{layer}.exp_probs_b.bias"
        self.bias = weights.floats(name, self.routing.experts) if name in weights else None

    def scores(self, logits: Array) -> Array:
        return logits if self.bias is None else nn.sigmoid(logits) + self.bias

    def shares(self, logits: Array, routes: Array) -> Array:
        shares = nn.sigmoid(take_along_axis(logits, routes, 1))
        if self.routing.normalized:
            shares = shares / (shares.sum(1, keepdims=True) + 1e-6)
        return shares * self.routing.scale


def build(weights: WeightLoader) -> Decoder:
    config = weights.config

    def block(layer: int) -> DecoderBlock:
        mixer = (
            partial(SelfAttention, head_norms=True) if config.kv_heads[layer] else ShortConvolution
        )
        feed_forward = SigmoidExperts if config.is_routed(layer) else GatedFeedForward
        return DecoderBlock(weights, layer, mixer, feed_forward)

    return Decoder(weights, block, final_norm="token_embd_norm")
