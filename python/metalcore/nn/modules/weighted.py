"""Linear, convolution and embedding layers."""

from __future__ import annotations

import math
from typing import Any

from metalcore.array import random
from metalcore.array.core import Array
from metalcore.array.creation import On, zeros
from metalcore.graph.layout import Shape
from metalcore.nn.arguments import count, pair
from metalcore.nn.convolution import conv2d, padding_of
from metalcore.nn.dense import linear
from metalcore.nn.lookup import embedding
from metalcore.nn.modules.base import Module, weight_dtype

__all__ = ["Conv2d", "Embedding", "Linear"]


def xavier(shape: Shape, device: On, dtype: Any) -> Array:
    """A matrix whose variance is 2 / (fan in + fan out)."""
    bound = math.sqrt(6 / sum(shape))
    return random.uniform(-bound, bound, shape, dtype=dtype, device=device)


class Linear(Module):
    """input @ weight.T + bias. The weight starts Xavier-uniform, and the bias as zeros."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.in_features = count("Linear", "in_features", in_features)
        self.out_features = count("Linear", "out_features", out_features)
        dtype = weight_dtype("Linear", dtype)
        self.weight = xavier((out_features, in_features), device, dtype)
        self.bias = zeros(out_features, dtype=dtype, device=device) if bias else None

    def forward(self, input: Any) -> Array:
        return linear(input, self.weight, self.bias)


class Conv2d(Module):
    """`conv2d`, with a weight and a bias that start as PyTorch's do."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: On = None,
        dtype: Any = None,
        *,
        algorithm: str = "auto",
    ) -> None:
        self.in_channels = count("Conv2d", "in_channels", in_channels)
        self.out_channels = count("Conv2d", "out_channels", out_channels)
        self.groups = count("Conv2d", "groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"Conv2d: expected channels that divide into {groups} groups, got {in_channels} in "
                f"and {out_channels} out"
            )
        if padding_mode != "zeros":
            raise ValueError(f"Conv2d: expected padding_mode 'zeros', got {padding_mode!r}")
        self.kernel_size = pair("Conv2d", "kernel_size", kernel_size)
        self.stride = pair("Conv2d", "stride", stride)
        self.padding = padding_of("Conv2d", padding, self.stride) or "same"
        self.dilation = pair("Conv2d", "dilation", dilation)
        self.algorithm = algorithm
        shape = out_channels, in_channels // groups, *self.kernel_size
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        where: Any = {"dtype": weight_dtype("Conv2d", dtype), "device": device}
        self.weight = random.uniform(-bound, bound, shape, **where)
        self.bias = random.uniform(-bound, bound, out_channels, **where) if bias else None

    def forward(self, input: Any) -> Array:
        how = self.stride, self.padding, self.dilation, self.groups
        return conv2d(input, self.weight, self.bias, *how, algorithm=self.algorithm)


class Embedding(Module):
    """A table of rows, which start normally distributed, except that `padding_idx` is zeros."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.num_embeddings = count("Embedding", "num_embeddings", num_embeddings)
        self.embedding_dim = count("Embedding", "embedding_dim", embedding_dim)
        self.padding_idx, self.max_norm, self.norm_type = padding_idx, max_norm, norm_type
        dtype = weight_dtype("Embedding", dtype)
        self.weight = random.normal(
            size=(num_embeddings, embedding_dim), dtype=dtype, device=device
        )
        if padding_idx is not None:
            self.weight[padding_idx] = 0

    def forward(self, input: Any) -> Array:
        return embedding(input, self.weight, self.padding_idx, self.max_norm, self.norm_type)
