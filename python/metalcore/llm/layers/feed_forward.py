"""Gated feed-forward layers, and mixtures of them."""

from __future__ import annotations

from collections.abc import Callable

from metalcore import nn
from metalcore.array.core import Array
from metalcore.array.indexing import take_along_axis
from metalcore.llm.kernels.products import Input
from metalcore.llm.kernels.routes import choose
from metalcore.llm.layers.projection import Projection, Projections
from metalcore.llm.weights import WeightLoader

Gating = Callable[[Array, Array], Array]
"""Takes the gate's values and the others."""


def swiglu(gate: Array, up: Array) -> Array:
    return nn.silu(gate) * up


class GatedFeedForward:
    """`down(gating(gate(x), up(x)))`; with `experts`, for each of a token's routes."""

    def __init__(
        self, weights: WeightLoader, layer: int, gating: Gating = swiglu, experts: int = 0
    ) -> None:
        config = weights.config
        inner = config.routing.inner if experts and config.routing else config.feed_forward
        gate, up, down = (
            f"blk.{layer}.ffn_{name}{'_exps' * bool(experts)}" for name in ("gate", "up", "down")
        )
        self.gating = gating
        self.both = None
        # The product of two matrices with no bias does SwiGLU itself.
        if gating is swiglu and f"{gate}.bias" not in weights and f"{up}.bias" not in weights:
            self.gate = weights.matrix({f"{gate}.weight": inner}, config.width, experts)
            self.up = Projection(weights, {up: inner}, config.width, experts)
        else:
            self.both = Projections(weights, {gate: inner, up: inner}, config.width, experts)
        self.down = Projection(weights, {down: config.width}, inner, experts)
        self.projections = [*(self.both.projections if self.both else [self.up]), self.down]

    def __call__(self, x: Input, routes: Array | None = None) -> Array:
        hidden = self.gating(*self.both(x, routes)) if self.both else self.up(x, routes, self.gate)
        return self.down(hidden, routes)


class Experts:
    """A mixture: each token takes the experts with the best scores, and adds up what they give.

    By default their shares are the softmax of the router's logits, over those taken or over all.
    """

    def __init__(self, weights: WeightLoader, layer: int, gating: Gating = swiglu) -> None:
        config, routing = weights.config, weights.config.routing
        if routing is None:
            raise weights.error(f"expected a count of experts for layer {layer}, got none")
        self.routing = routing
        self.router = Projection(
            weights, {f"blk.{layer}.ffn_gate_inp": routing.experts}, config.width
        )
        self.experts = GatedFeedForward(weights, layer, gating, routing.experts)
        self.projections = [self.router, *self.experts.projections]

    def scores(self, logits: Array) -> Array:
        return logits

    def shares(self, logits: Array, routes: Array) -> Array:
        if self.routing.normalized:
            return nn.softmax(take_along_axis(logits, routes, 1))
        return take_along_axis(nn.softmax(logits), routes, 1)

    def __call__(self, x: Input) -> Array:
        logits = self.router(x)
        routes = choose(self.scores(logits), self.routing.taken)
        results = self.experts(x, routes)
        return (results * self.shares(logits, routes)[..., None]).sum(1)
