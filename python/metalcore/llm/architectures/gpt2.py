"""GPT-2: learnt positions, layer norms, biases throughout, and a feed-forward layer with no gate."""

from functools import partial

from metalcore import nn
from metalcore.array.core import Array
from metalcore.llm.batch import Batch
from metalcore.llm.kernels.products import Input
from metalcore.llm.layers import Attention, Block, Decoder, LayerNorm, Linear
from metalcore.llm.weights import Weights


class FeedForward:
    def __init__(self, weights: Weights, layer: int) -> None:
        width, inner = weights.config.width, weights.config.feed_forward
        self.up = Linear(weights, {f"blk.{layer}.ffn_up": inner}, width, biased=True)
        self.down = Linear(weights, {f"blk.{layer}.ffn_down": width}, inner, biased=True)
        self.linears = [self.up, self.down]

    def __call__(self, x: Input) -> Array:
        return self.down(nn.gelu(self.up(x), approximate="tanh"))


class Gpt2(Decoder):
    def __init__(self, weights: Weights) -> None:
        config, attention = weights.config, partial(Attention, biased=True, joined=True)
        super().__init__(
            weights,
            lambda layer: Block(weights, layer, attention, FeedForward, LayerNorm),
            LayerNorm,
        )
        rows = {"position_embd.weight": config.trained_context}
        self.positions = weights.matrix(rows, config.width)

    def embed(self, batch: Batch[Array]) -> Array:
        return super().embed(batch) + self.positions.take(batch.positions)


def build(weights: Weights) -> Decoder:
    return Gpt2(weights)
