"""gpt-oss: attention with sinks and on every other layer a sliding window; experts with biases and
a clamped gate."""

from functools import partial

from metalcore import nn
from metalcore.array.core import Array
from metalcore.array.elementwise import clip, minimum
from metalcore.llm.layers import Decoder, DecoderBlock, Experts, SelfAttention
from metalcore.llm.weights import WeightLoader

_SLOPE, _LIMIT = 1.702, 7.0


def clamped_swiglu(gate: Array, up: Array) -> Array:
    gate = minimum(gate, _LIMIT)
    return gate * nn.sigmoid(_SLOPE * gate) * (clip(up, -_LIMIT, _LIMIT) + 1)


def build(weights: WeightLoader) -> Decoder:
    attention, experts = partial(SelfAttention, sinks=True), partial(Experts, gating=clamped_swiglu)
    return Decoder(
        weights,
        lambda layer: DecoderBlock(
            weights, layer, attention, experts, second_norm="post_attention_norm"
        ),
    )
