"""The gradient of a loss by a module's parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from metalcore import _core
from metalcore.array.core import Array
from metalcore.nn.modules.base import Module
from metalcore.transforms.arguments import check_function
from metalcore.transforms.derivatives import gradients_in_place

__all__ = ["value_and_grad"]


def value_and_grad(
    model: Module, loss: Callable[..., Any], has_aux: bool = False
) -> Callable[..., tuple[Any, dict[str, Array]]]:
    """A function that gives `loss(*args)` and its gradients, named as `model.parameters()` are.

    `loss` uses the model as it stands, and returns a real scalar, or `(scalar, aux)` with `has_aux`.
    """
    if not isinstance(model, Module):
        raise TypeError(f"nn.value_and_grad: expected a module, got {type(model).__name__}")
    check_function("nn.value_and_grad", loss)

    def both(*args: Any, **kwargs: Any) -> tuple[Any, dict[str, Array]]:
        named = model.parameters()
        given = "nn.value_and_grad", lambda: loss(*args, **kwargs), list(named.values()), has_aux
        # As one program, the forward pass stores only what the backward pass cannot do without.
        result, found = _core.batched(gradients_in_place, given, {})
        return result, dict(zip(named, found, strict=True))

    return both
