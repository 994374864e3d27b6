"""Convolution layers of one and three dimensions, and transposed ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

from metalcore.array import random
from metalcore.array.core import Array
from metalcore.array.creation import On
from metalcore.nn.arguments import count, sizes
from metalcore.nn.convolution import ranks
from metalcore.nn.modules.base import Module, weight_dtype

__all__ = ["Conv1d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Filters(Module):
    _function: ClassVar[Callable[..., Array]]
    _rank: ClassVar[int]

    def __init_subclass__(cls, of: Callable[..., Array] | None = None, rank: int = 0) -> None:
        if of is not None:
            cls._function, cls._rank = of, rank
            cls.__doc__ = f"`{of.__name__}`, with a weight and a bias that start as PyTorch's do."

    def _start(
        self, channels: tuple[int, int], size: Any, biases: int, device: On, dtype: Any, **how: Any
    ) -> None:
        name, groups = type(self).__name__, how["groups"]
        if any(count(name, "channels", n) % count(name, "groups", groups) for n in channels):
            raise ValueError(
                f"{name}: expected channels that divide into {groups} groups, got {channels}"
            )
        self.kernel_size, self._options = sizes(name, "kernel_size", size, self._rank), list(how)
        vars(self).update(how)
        shape = channels[0], channels[1] // groups, *self.kernel_size
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        where: Any = {"dtype": weight_dtype(name, dtype), "device": device}
        self.weight = random.uniform(-bound, bound, shape, **where)
        self.bias = random.uniform(-bound, bound, biases, **where) if biases else None

    def forward(self, input: Any) -> Array:
        how = {key: vars(self)[key] for key in self._options}
        return type(self)._function(input, self.weight, self.bias, **how)


class _Conv(_Filters):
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
        *,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.in_channels, self.out_channels = in_channels, out_channels
        how = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        channels = out_channels, in_channels
        self._start(channels, kernel_size, out_channels * bias, device, dtype, **how)


class _ConvTranspose(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        *,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        self.in_channels, self.out_channels = in_channels, out_channels
        how = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        how["output_padding"], channels = output_padding, (in_channels, out_channels)
        self._start(channels, kernel_size, out_channels * bias, device, dtype, **how)


class Conv1d(_Conv, of=ranks.conv1d, rank=1): ...


class Conv3d(_Conv, of=ranks.conv3d, rank=3): ...


class ConvTranspose1d(_ConvTranspose, of=ranks.conv_transpose1d, rank=1): ...


class ConvTranspose2d(_ConvTranspose, of=ranks.conv_transpose2d, rank=2): ...


class ConvTranspose3d(_ConvTranspose, of=ranks.conv_transpose3d, rank=3): ...
