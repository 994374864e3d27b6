"""What architectures are made of. A layer takes its tensors from `WeightLoader`, by their GGUF names."""

from metalcore.llm.layers.attention import SelfAttention
from metalcore.llm.layers.convolution import ShortConvolution
from metalcore.llm.layers.decoder import Decoder, DecoderBlock, Mixer
from metalcore.llm.layers.feed_forward import Experts, GatedFeedForward
from metalcore.llm.layers.norms import DecoderLayerNorm, DecoderRmsNorm
from metalcore.llm.layers.projection import Projection, Projections

__all__ = [
    "Decoder",
    "DecoderBlock",
    "DecoderLayerNorm",
    "DecoderRmsNorm",
    "Experts",
    "GatedFeedForward",
    "Mixer",
    "Projection",
    "Projections",
    "SelfAttention",
    "ShortConvolution",
]
