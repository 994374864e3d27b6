"""The blocks that architectures are made of. Each adds its result to the hidden state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from metalcore.llm.kernels import attention, rows
from metalcore.llm.kernels.attention import Cache, HeadNorms, Turns
from metalcore.llm.kernels.matrix import Matrix
from metalcore.llm.kernels.products import Norm, project
from metalcore.llm.kernels.target import Target
from metalcore.llm.weights import Weights
from metalcore.runtime import Buffer

_MOST_DECODED = 4
"""More tokens than this take the prefill attention kernel."""


class Step(NamedTuple):
    """One pass of some tokens through the network."""

    target: Target
    hidden: Buffer
    tokens: int
    turns: Turns
    longest: int
    """A bound on the length of the context after this step."""

    def floats(self, name: str, width: int) -> Buffer:
        return self.target.scratch(name, 4 * self.tokens * width)

    def project(
        self, matrices: Sequence[Matrix], norm: Norm, bias: Buffer | None = None, gate: bool = False
    ) -> Buffer:
        out = self.floats("projected", matrices[0].rows if gate else sum(m.rows for m in matrices))
        project(
            self.target, matrices, self.hidden, out, self.tokens, norm=norm, bias=bias, gate=gate
        )
        return out

    def add(self, matrix: Matrix, x: Buffer, bias: Buffer | None = None) -> None:
        project(self.target, [matrix], x, self.hidden, self.tokens, bias=bias, accumulate=True)


def _norm(weights: Weights, name: str) -> Norm:
    return Norm(weights.floats((f"{name}.weight", weights.config.width)), weights.config.eps)


class Attention:
    def __init__(
        self, weights: Weights, layer: int, *, biases: bool = False, head_norms: bool = False
    ) -> None:
        config, at = weights.config, f"blk.{layer}.attn_"
        heads, kv_heads, size = config.heads, config.kv_heads[layer], config.head_size
        if not kv_heads or heads % kv_heads:
            raise weights.error(f"expected KV heads that divide {heads} heads, got {kv_heads}")
        if size % 8 or size > attention.LARGEST_HEAD or not config.rotary.frequencies.size:
            raise weights.error(
                f"expected heads of 8 to {attention.LARGEST_HEAD} elements, in steps of 8, that "
                f"turn in pairs, got {size} with {config.rotary.frequencies.size} pairs"
            )
        widths = {"q": heads * size, "k": kv_heads * size, "v": kv_heads * size}
        self.heads = heads
        self.norm = _norm(weights, f"{at}norm")
        self.qkv = [weights.matrix(f"{at}{x}.weight", n, config.width) for x, n in widths.items()]
        self.output = weights.matrix(f"{at}output.weight", config.width, heads * size)
        self.qkv_bias = self.output_bias = self.head_norms = None
        if biases or f"{at}q.bias" in weights:
            self.qkv_bias = weights.floats(*((f"{at}{x}.bias", n) for x, n in widths.items()))
        if f"{at}output.bias" in weights:
            self.output_bias = weights.floats((f"{at}output.bias", config.width))
        if head_norms:
            query, key = (weights.floats((f"{at}{x}_norm.weight", size)) for x in "qk")
            self.head_norms = HeadNorms(query, key, config.eps)
        nbytes = 2 * kv_heads * weights.context * size
        keys, values = weights.state(nbytes, f"{at}keys"), weights.state(nbytes, f"{at}values")
        self.cache = Cache(keys, values, kv_heads, weights.context, size)

    def __call__(self, step: Step) -> None:
        target, tokens, heads, cache = step.target, step.tokens, self.heads, self.cache
        qkv = step.project(self.qkv, self.norm, self.qkv_bias)
        attention.qk_norm_rope(target, qkv, cache, step.turns, self.head_norms, tokens, heads)
        mixed = step.floats("mixed", heads * cache.size)
        splits = attention.splits_for(target, cache, heads, tokens, step.longest)
        attention.attend(
            *(target, qkv, cache, step.turns.position, mixed),
            tokens=tokens,
            heads=heads,
            stride=(heads + 2 * cache.heads) * cache.size,
            scale=cache.size**-0.5,
            splits=splits if tokens <= _MOST_DECODED else None,
        )
        step.add(self.output, mixed, self.output_bias)


class ShortConv:
    """LFM2's gated short convolution."""

    def __init__(self, weights: Weights, layer: int) -> None:
        width, taps, at = weights.config.width, weights.config.taps, f"blk.{layer}.shortconv."
        if not 2 <= taps <= rows.MOST_TAPS:
            raise weights.error(f"expected a convolution of 2 to {rows.MOST_TAPS} taps, got {taps}")
        self.sizes = width, taps
        self.norm = _norm(weights, f"blk.{layer}.attn_norm")
        self.input = weights.matrix(f"{at}in_proj.weight", 3 * width, width)
        self.taps = weights.floats((f"{at}conv.weight", width, taps))
        self.output = weights.matrix(f"{at}out_proj.weight", width, width)
        self.state = weights.state(4 * (taps - 1) * width, f"{at}state")

    def __call__(self, step: Step) -> None:
        gates = step.project([self.input], self.norm)
        mixed = step.floats("mixed", self.sizes[0])
        shape = (step.tokens, *self.sizes)
        rows.short_conv(step.target, gates, self.taps, self.state, mixed, shape, gated=True)
        step.add(self.output, mixed)


class FeedForward:
    """SwiGLU."""

    def __init__(self, weights: Weights, layer: int) -> None:
        width, inner, at = weights.config.width, weights.config.feed_forward, f"blk.{layer}.ffn_"
        self.norm = _norm(weights, f"{at}norm")
        self.gate_up = [weights.matrix(f"{at}{x}.weight", inner, width) for x in ("gate", "up")]
        self.down = weights.matrix(f"{at}down.weight", width, inner)

    def __call__(self, step: Step) -> None:
        step.add(self.down, step.project(self.gate_up, self.norm, gate=True))


class Network:
    """An embedding; a mixer and a feed-forward block for each layer; and the output head."""

    def __init__(
        self,
        weights: Weights,
        mixers: Sequence[Attention | ShortConv],
        final_norm: str = "output_norm",
    ) -> None:
        shape = weights.config.vocabulary, weights.config.width
        self.embedding = weights.matrix("token_embd.weight", *shape)
        self.mixers = mixers
        self.feed_forwards = [FeedForward(weights, layer) for layer in range(len(mixers))]
        self.norm = _norm(weights, final_norm)
        tied = "output.weight" not in weights
        self.head = self.embedding if tied else weights.matrix("output.weight", *shape)
