"""What follows the sums of a layer. The compiler makes it the epilogue of the layer's kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from metalcore.array.core import Array
from metalcore.graph.dtypes import DType
from metalcore.nn import activations

_PIECEWISE, _SIGMOID, _TANH, _SILU, _GELU, _GELU_TANH, _ELU = range(7)
_SMOOTH: dict[int, Callable[[Array], Array]] = {
    _SIGMOID: activations.sigmoid,
    _TANH: activations.tanh,
    _SILU: activations.silu,
    _GELU: activations.gelu,
    _GELU_TANH: lambda x: activations.gelu(x, "tanh"),
}


class Activation(NamedTuple):
    """Pickles of fused modules hold these."""

    kind: int = _PIECEWISE
    negative: float = 1
    """The slope of leaky_relu, or the alpha of elu."""
    lowest: float = -math.inf
    highest: float = math.inf

    def __call__(self, x: Array) -> Array:
        if self.kind == _ELU:
            return activations.elu(x, self.negative)
        if self.kind != _PIECEWISE:
            return _SMOOTH[self.kind](x)
        if self.lowest == 0:
            return activations.relu6(x) if self.highest == 6 else activations.relu(x)
        return x if self.negative == 1 else activations.leaky_relu(x, self.negative)


IDENTITY = Activation()
ACTIVATIONS = {
    "relu": Activation(lowest=0),
    "relu6": Activation(lowest=0, highest=6),
    "leaky_relu": Activation(negative=0.01),
    "elu": Activation(_ELU),
    "sigmoid": Activation(_SIGMOID),
    "tanh": Activation(_TANH),
    "silu": Activation(_SILU),
    "swish": Activation(_SILU),
    "gelu": Activation(_GELU),
    "gelu_tanh": Activation(_GELU_TANH),
}
_FUNCTIONS = {getattr(activations, name): name for name in activations.__all__}


def activation_of(operation: str, given: Any) -> Activation:
    """From `None`, a name, one of our functions or one of our modules."""
    if given is None:
        return IDENTITY
    found = getattr(given, "fused", given)
    if isinstance(found, Activation):
        return found
    name = _FUNCTIONS.get(given) if callable(given) else given
    if not isinstance(name, str) or name not in ACTIVATIONS:
        raise ValueError(
            f"{operation}: expected an activation among {', '.join(ACTIVATIONS)}, as a name, a "
            f"function or a module of metalcore.nn, got {given!r}"
        )
    return ACTIVATIONS[name]


def finished(sums: Array, dtype: DType, activation: Activation, *terms: Array | None) -> Array:
    """The activation of float32 `sums` plus the terms, rounded once."""
    for term in terms:
        sums = sums if term is None else sums + term
    return activation(sums).astype(dtype, copy=False)
