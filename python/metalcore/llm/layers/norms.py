"""Normalisation. `ahead_of_product` gives what a linear layer takes as its input."""

from metalcore import nn
from metalcore.array.core import Array
from metalcore.llm.kernels.products import Input, Normalized
from metalcore.llm.weights import WeightLoader


class DecoderRmsNorm:
    def __init__(self, weights: WeightLoader, name: str) -> None:
        self.weight = weights.floats(f"{name}.weight", weights.config.width)
        self.eps = weights.config.eps

    def __call__(self, x: Array) -> Array:
        return Normalized(x, self.weight, self.eps).computed()

    def ahead_of_product(self, x: Array) -> Input:
        return Normalized(x, self.weight, self.eps)


class DecoderLayerNorm(DecoderRmsNorm):
    def __init__(self, weights: WeightLoader, name: str) -> None:
        super().__init__(weights, name)
        self.bias = weights.floats(f"{name}.bias", weights.config.width)

    def __call__(self, x: Array) -> Array:
        return nn.layer_norm(x, x.shape[-1], self.weight, self.bias, self.eps)

    def ahead_of_product(self, x: Array) -> Input:
        return self(x)
