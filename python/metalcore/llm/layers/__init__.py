"""What architectures are made of. A layer takes its tensors from `Weights`, by their GGUF names."""

from metalcore.llm.layers.attention import Attention
from metalcore.llm.layers.convolution import ShortConvolution
from metalcore.llm.layers.decoder import Block, Decoder, Mixer
from metalcore.llm.layers.feed_forward import Experts, GatedFeedForward
from metalcore.llm.layers.linear import Linear, Linears
from metalcore.llm.layers.norms import LayerNorm, RmsNorm

__all__ = [
    "Attention",
    "Block",
    "Decoder",
    "Experts",
    "GatedFeedForward",
    "LayerNorm",
    "Linear",
    "Linears",
    "Mixer",
    "RmsNorm",
    "ShortConvolution",
]
