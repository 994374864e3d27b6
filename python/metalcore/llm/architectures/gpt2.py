"""GPT-2: learnt positions, layer norms, biases throughout, and a feed-forward layer with no gate."""

from functools import partial

from metalcore import nn
from metalcore.array.core import Array
from metalcore.llm.batch import TokenBatch
from metalcore.llm.kernels.products import Input
from metalcore.llm.layers import Decoder, DecoderBlock, DecoderLayerNorm, Projection, SelfAttention
from metalcore.llm.weights import WeightLoader


class GeluFeedForward:
    def __init__(self, weights: WeightLoader, layer: int) -> None:
        width, inner = weights.config.width, weights.config.feed_forward
        self.up = Projection(weights, {f"blk.{layer}.ffn_up": inner}, width, biased=True)
        self.down = Projection(weights, {f"blk.{layer}.ffn_down": width}, inner, biased=True)
        self.projections = [self.up, self.down]

    def __call__(self, x: Input) -> Array:
        return self.down(nn.gelu(self.up(x), approximate="tanh"))


class Gpt2(Decoder):
    def __init__(self, weights: WeightLoader) -> None:
        config, attention = weights.config, partial(SelfAttention, biased=True, joined=True)
        super().__init__(
            weights,
            lambda layer: DecoderBlock(
                weights, layer, attention, GeluFeedForward, DecoderLayerNorm
            ),
            DecoderLayerNorm,
        )
        rows = {"position_embd.weight": config.trained_context}
        self.positions = weights.matrix(rows, config.width)

    def embed(self, batch: TokenBatch[Array]) -> Array:
        return super().embed(batch) + self.positions.take(batch.positions)


def build(weights: WeightLoader) -> Decoder:
    return Gpt2(weights)
