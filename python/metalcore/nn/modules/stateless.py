"""Modules with no weights: activations, pooling, losses, dropout and reshaping."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, ClassVar

from metalcore.array.core import Array
from metalcore.graph.layout import axis_of
from metalcore.nn import activations, losses, pooling, pooling_ranks, resizing
from metalcore.nn.arguments import operands, probability
from metalcore.nn.epilogue import ACTIVATIONS, Activation
from metalcore.nn.modules.base import Module
from metalcore.nn.noise import dropout
from metalcore.nn.softmax import log_softmax, softmax

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "Dropout",
    "Flatten",
    "Hardswish",
    "Identity",
    "L1Loss",
    "LeakyReLU",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "NLLLoss",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "Upsample",
]


class _Function(Module):
    """A function with all its arguments but its inputs, which become attributes."""

    _function: ClassVar[Callable[..., Any]]
    _inputs: ClassVar[int] = 1

    def __init_subclass__(cls, of: Callable[..., Any] | None = None) -> None:
        if of is not None:
            cls._function = of
            cls.__doc__ = f"`{of.__name__}`, given its other arguments in advance."

    def __init__(self, *args: Any, **named: Any) -> None:
        try:
            bound = inspect.signature(type(self)._function).bind(
                *[None] * self._inputs, *args, **named
            )
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}") from None
        bound.apply_defaults()
        self._names = list(bound.arguments)[self._inputs :]
        vars(self).update({name: bound.arguments[name] for name in self._names})

    def forward(self, input: Any, *targets: Any) -> Any:
        return type(self)._function(
            input, *targets, **{name: vars(self)[name] for name in self._names}
        )


class _Activation(_Function):
    @property
    def fused(self) -> Activation:
        """What `activation=` makes of it."""
        options, name = vars(self), type(self)._function.__name__
        if activations.gelu_form(options.get("approximate", "none")) == "tanh":
            name = "gelu_tanh"
        negative = options.get("negative_slope", options.get("alpha", 1))
        return ACTIVATIONS[name]._replace(negative=float(negative))


class ReLU(_Activation, of=activations.relu): ...


class ReLU6(_Activation, of=activations.relu6): ...


class LeakyReLU(_Activation, of=activations.leaky_relu): ...


class ELU(_Activation, of=activations.elu): ...


class Sigmoid(_Activation, of=activations.sigmoid): ...


class Tanh(_Activation, of=activations.tanh): ...


class SiLU(_Activation, of=activations.silu): ...


class GELU(_Activation, of=activations.gelu): ...


class GLU(_Function, of=activations.glu): ...


class Hardswish(_Function, of=activations.hardswish): ...


class Softplus(_Function, of=activations.softplus): ...


class AvgPool1d(_Function, of=pooling_ranks.avg_pool1d): ...


class AvgPool3d(_Function, of=pooling_ranks.avg_pool3d): ...


class AdaptiveAvgPool1d(_Function, of=pooling_ranks.adaptive_avg_pool1d): ...


class AdaptiveAvgPool3d(_Function, of=pooling_ranks.adaptive_avg_pool3d): ...


class _MaxPool(_Function):
    # PyTorch's fifth argument is `return_indices`, which these lack.
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)


class MaxPool1d(_MaxPool, of=pooling_ranks.max_pool1d): ...


class MaxPool3d(_MaxPool, of=pooling_ranks.max_pool3d): ...


class Softmax(_Function, of=softmax): ...


class LogSoftmax(_Function, of=log_softmax): ...


class Upsample(_Function, of=resizing.interpolate): ...


class _Loss(_Function):
    _inputs = 2
    _buffers = frozenset(["weight", "pos_weight"])


class CrossEntropyLoss(_Loss, of=losses.cross_entropy): ...


class NLLLoss(_Loss, of=losses.nll_loss): ...


class MSELoss(_Loss, of=losses.mse_loss): ...


class L1Loss(_Loss, of=losses.l1_loss): ...


class BCELoss(_Loss, of=losses.binary_cross_entropy): ...


class BCEWithLogitsLoss(_Loss, of=losses.binary_cross_entropy_with_logits): ...


class AvgPool2d(_Function, of=pooling.avg_pool2d): ...


class AdaptiveAvgPool2d(_Function, of=pooling.adaptive_avg_pool2d): ...


class MaxPool2d(_Function, of=pooling.max_pool2d):
    # PyTorch's module has the last two the other way round from its function.
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode, return_indices)


class Dropout(Module):
    """`dropout`, in training mode."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = probability("Dropout", "p", p), inplace

    def forward(self, input: Any) -> Array:
        return dropout(input, self.p, self.training, self.inplace)


class Flatten(Module):
    """Joins the axes from `start_axis` to `end_axis`."""

    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        self.start_axis, self.end_axis = start_axis, end_axis

    def forward(self, input: Any) -> Array:
        x: Array = operands("Flatten", input)[0]
        first, last = (axis_of("Flatten", a, x.ndim) for a in (self.start_axis, self.end_axis))
        if first > last:
            raise ValueError(f"Flatten: expected axes in order, got {first} and {last}")
        return x.reshape(
            *x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :]
        )


class Identity(Module):
    """Returns its input."""

    def forward(self, input: Any) -> Any:
        return input
