"""Folds a batch normalisation and an activation into the convolution before them."""

from __future__ import annotations

from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.graph import dtypes
from metalcore.nn.convolution import conv2d
from metalcore.nn.convolution.im2col import pack_filters
from metalcore.nn.epilogue import activation_of
from metalcore.nn.modules.base import Module
from metalcore.nn.modules.normalizing import BatchNorm2d
from metalcore.nn.modules.weighted import Conv2d

__all__ = ["FusedConv2d", "fuse"]


class FusedConv2d(Module):
    """From `fuse`. Its results have their channels last in memory, which the next one reads fastest."""

    def __init__(self, conv: Conv2d, weight: Array, bias: Array, activation: Any) -> None:
        self.weight, self.bias = pack_filters(weight), bias
        self.fused_activation = activation_of("fuse", activation)
        self.stride, self.padding, self.dilation = conv.stride, conv.padding, conv.dilation
        self.groups, self.algorithm = conv.groups, conv.algorithm
        kernels.eval(self.weight, self.bias)

    def _moved(self) -> None:
        self.weight = pack_filters(self.weight)

    def forward(self, input: Any, residual: Any = None) -> Array:
        """`residual` is added before the activation."""
        return conv2d(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            self.dilation,
            self.groups,
            algorithm=self.algorithm,
            activation=self.fused_activation,
            residual=residual,
            channels_last=True,
        )


def fuse(
    conv: Conv2d, batch_norm: BatchNorm2d | None = None, activation: Any = None
) -> FusedConv2d:
    """One module, of one pass, for activation(batch_norm(conv(x))) with their present weights."""
    if not isinstance(conv, Conv2d) or not isinstance(batch_norm, BatchNorm2d | None):
        raise TypeError(
            f"fuse: expected a Conv2d and a BatchNorm2d or None, got {type(conv).__name__} and "
            f"{type(batch_norm).__name__}"
        )
    weight, dtype = conv.weight.astype(dtypes.float32), conv.weight.dtype
    bias = (
        zeros(len(weight), dtypes.float32, device=weight.device)
        if conv.bias is None
        else conv.bias.astype(dtypes.float32)
    )
    if batch_norm is not None:
        mean, variance = batch_norm.running_mean, batch_norm.running_var
        if batch_norm.training or mean is None or variance is None:
            raise ValueError(
                "fuse: expected a batch_norm in eval() mode with running statistics, got one that "
                "uses each batch's"
            )
        if mean.shape != bias.shape:
            raise ValueError(
                f"fuse: expected a batch_norm of shape {bias.shape} for weight {weight.shape}, got {mean.shape}"
            )
        scale = 1 / ew.sqrt(variance.astype(dtypes.float32) + batch_norm.eps)
        scale = scale if batch_norm.weight is None else scale * batch_norm.weight
        kernels.eval(scale)
        weight, bias = weight * scale[:, None, None, None], (bias - mean) * scale
        bias = bias if batch_norm.bias is None else bias + batch_norm.bias
    return FusedConv2d(conv, weight.astype(dtype), bias.astype(dtype), activation)
