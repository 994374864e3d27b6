"""Batch, group, layer and RMS normalisation."""

from __future__ import annotations

from typing import Any, ClassVar

from metalcore.array.core import Array
from metalcore.array.creation import On, ones, zeros
from metalcore.graph import dtypes
from metalcore.graph.layout import shape_of
from metalcore.nn.arguments import count, operands
from metalcore.nn.group_normalization import group_norm
from metalcore.nn.modules.base import Module, weight_dtype
from metalcore.nn.normalization import batch_norm, layer_norm, rms_norm

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm", "RMSNorm"]


class _BatchNorm(Module):
    _buffers = frozenset(["running_mean", "running_var"])
    _inputs: ClassVar[dict[int, str]]
    """By their ranks, the axes that follow the channels."""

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
        self.num_features = count(type(self).__name__, "num_features", num_features)
        self.eps, self.momentum = eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        where: Any = {"dtype": weight_dtype(type(self).__name__, dtype), "device": device}
        self.weight = ones(num_features, **where) if affine else None
        self.bias = zeros(num_features, **where) if affine else None
        self.running_mean = zeros(num_features, **where) if track_running_stats else None
        self.running_var = ones(num_features, **where) if track_running_stats else None
        self.num_batches_tracked = (
            zeros((), dtype=dtypes.int64, device=device) if track_running_stats else None
        )

    def forward(self, input: Any) -> Array:
        name = type(self).__name__
        x, _ = operands(name, input, self.running_mean if self.weight is None else self.weight)
        if x.ndim not in self._inputs or x.shape[1] != self.num_features:
            shapes = (f"(N, {self.num_features}{rest})" for rest in self._inputs.values())
            raise ValueError(f"{name}: expected input {' or '.join(shapes)}, got {x.shape}")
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


class BatchNorm1d(_BatchNorm):
    """As `BatchNorm2d`, over (N, C) or (N, C, L)."""

    _inputs: ClassVar = {2: "", 3: ", L"}


class BatchNorm2d(_BatchNorm):
    """`batch_norm` over (N, C, H, W). With `momentum=None` it keeps a plain average of batches."""

    _inputs: ClassVar = {4: ", H, W"}


class BatchNorm3d(_BatchNorm):
    """As `BatchNorm2d`, over (N, C, D, H, W)."""

    _inputs: ClassVar = {5: ", D, H, W"}


class GroupNorm(Module):
    """`group_norm` over (N, C, ...)."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.num_groups, self.eps = count("GroupNorm", "num_groups", num_groups), eps
        self.num_channels = count("GroupNorm", "num_channels", num_channels)
        where: Any = {"dtype": weight_dtype("GroupNorm", dtype), "device": device}
        self.weight = ones(num_channels, **where) if affine else None
        self.bias = zeros(num_channels, **where) if affine else None

    def forward(self, input: Any) -> Array:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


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
