"""What a layer does to its sums before it stores them: the host's side of shaders/nn/epilogue.h."""

from __future__ import annotations

import math
import struct
from typing import Any, NamedTuple

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.nn import activations
from metalcore.runtime import Buffer

_PIECEWISE, _SIGMOID, _TANH, _SILU, _GELU, _GELU_TANH, _ELU = range(7)


class Activation(NamedTuple):
    kind: int = _PIECEWISE
    negative: float = 1
    """The slope of leaky_relu, or the alpha of elu."""
    lowest: float = -math.inf
    highest: float = math.inf

    @property
    def defines(self) -> dict[str, object]:
        return {"ACTIVATION": self.kind} if self.kind else {}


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


def _finish(bias: bool, residual: bool, activation: Activation) -> bytes:
    return struct.pack("2I3f", bias, residual, *activation[1:])


_NOTHING = _finish(False, False, IDENTITY)


class Epilogue(NamedTuple):
    """activation(sums + bias + residual). The residual's axes are in the result's memory order."""

    bias: Array | None
    residual: Array | None
    activation: Activation

    def arguments(self, spare: Buffer) -> tuple[Buffer, Buffer, bytes]:
        """A kernel's last three. It does not read `spare`, which fills the unused places."""
        bias, residual, activation = self
        return (
            spare if bias is None else kernels.reading(bias, align=16),
            spare if residual is None else kernels.reading(residual, align=16),
            _finish(bias is not None, residual is not None, activation),
        )


def no_epilogue(spare: Buffer) -> tuple[Buffer, Buffer, bytes]:
    return spare, spare, _NOTHING
