"""Batch, layer and RMS normalisation."""

from __future__ import annotations

from typing import Any

from metalcore.array.core import Array
from metalcore.array.creation import On, ones, zeros
from metalcore.graph import dtypes
from metalcore.graph.layout import shape_of
from metalcore.nn.arguments import count, operands
from metalcore.nn.modules.base import Module, weight_dtype
from metalcore.nn.normalization import batch_norm, layer_norm, rms_norm

__all__ = ["BatchNorm2d", "LayerNorm", "RMSNorm"]


class BatchNorm2d(Module):
    """`batch_norm` over (N, C, H, W). With `momentum=None` it keeps a plain average of batches."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.num_features = count("BatchNorm2d", "num_features", num_features)
        self.eps, self.momentum = eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        where: Any = {"dtype": weight_dtype("BatchNorm2d", dtype), "device": device}
        self.weight = ones(num_features, **where) if affine else None
        self.bias = zeros(num_features, **where) if affine else None
        self.running_mean = zeros(num_features, **where) if track_running_stats else None
        self.running_var = ones(num_features, **where) if track_running_stats else None
        self.num_batches_tracked = (
            zeros((), dtype=dtypes.int64, device=device) if track_running_stats else None
        )

    def forward(self, input: Any) -> Array:
        x, _ = operands(
            "BatchNorm2d", input, self.running_mean if self.weight is None else self.weight
        )
        if x.ndim != 4 or x.shape[1] != self.num_features:
            raise ValueError(
                f"BatchNorm2d: expected input (N, {self.num_features}, H, W), got {x.shape}"
            )
        seen = self.num_batches_tracked if self.training else None
        momentum = self.momentum
        if momentum is None:
            momentum = 0.0 if seen is None else 1 / (int(seen) + 1)
        state = self.running_mean, self.running_var, self.weight, self.bias
        result = batch_norm(
            x, *state, self.training or self.running_mean is None, momentum, self.eps
        )
        if seen is not None:
            seen += 1
        return result


class LayerNorm(Module):
    """`layer_norm` over the last axes."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = shape = shape_of("LayerNorm", normalized_shape)
        self.eps = eps
        where: Any = {"dtype": weight_dtype("LayerNorm", dtype), "device": device}
        self.weight = ones(shape, **where) if elementwise_affine else None
        self.bias = zeros(shape, **where) if elementwise_affine and bias else None

    def forward(self, input: Any) -> Array:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """`rms_norm` over the last axes."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = shape = shape_of("RMSNorm", normalized_shape)
        self.eps = eps
        dtype = weight_dtype("RMSNorm", dtype)
        self.weight = ones(shape, dtype=dtype, device=device) if elementwise_affine else None

    def forward(self, input: Any) -> Array:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)
