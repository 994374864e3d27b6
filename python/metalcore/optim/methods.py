"""SGD, Adam and AdamW, with PyTorch's options and arithmetic."""

from __future__ import annotations

import math
from typing import Any

from metalcore.array.core import Array
from metalcore.array.elementwise import sqrt
from metalcore.optim.optimizer import Optimizer
from metalcore.optim.schedules import Schedule


class SGD(Optimizer):
    """Gradient descent, with momentum if asked."""

    def __init__(
        self,
        params: Any,
        lr: float | Schedule = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, lr)
        self._require("momentum", momentum)
        self._require("weight_decay", weight_decay)
        if nesterov and (not momentum or dampening):
            raise ValueError(
                f"SGD: expected momentum and no dampening with nesterov, got {momentum} and "
                f"{dampening}"
            )
        self.momentum, self.dampening = float(momentum), float(dampening)
        self.weight_decay, self.nesterov = float(weight_decay), nesterov
        self.moments = ("momentum_buffer",) if momentum else ()

    def numbers(self, rate: float, count: int) -> tuple[float, ...]:
        return rate, self.weight_decay, self.momentum, 1 - self.dampening * (count > 1)

    def update(self, x: Array, g: Array, state: dict[str, Array], *numbers: float) -> None:
        rate, decay, momentum, share = numbers
        if self.weight_decay:
            g = g + x * decay
        if self.moments:
            velocity = state["momentum_buffer"]
            velocity[...] = velocity * momentum + g * share
            g = g + velocity * momentum if self.nesterov else velocity
        x -= g * rate


class Adam(Optimizer):
    """Adam. Weight decay is added to the gradient."""

    moments = ("exp_avg", "exp_avg_sq")
    _decoupled = False

    def __init__(
        self,
        params: Any,
        lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr)
        for beta in betas:
            self._require("betas", beta, 1)
        self._require("eps", eps)
        self._require("weight_decay", weight_decay)
        self.betas = float(betas[0]), float(betas[1])
        self.eps, self.weight_decay = float(eps), float(weight_decay)

    def numbers(self, rate: float, count: int) -> tuple[float, ...]:
        first, second = self.betas
        decay = 1 - rate * self.weight_decay if self._decoupled else self.weight_decay
        corrected = rate / (1 - first**count), math.sqrt(1 - second**count)
        return *corrected, decay, 1 - first, second, 1 - second, self.eps

    def update(self, x: Array, g: Array, state: dict[str, Array], *numbers: float) -> None:
        rate, correction, decay, new_mean, old_squares, new_squares, eps = numbers
        mean, squares = state["exp_avg"], state["exp_avg_sq"]
        if self._decoupled:
            x *= decay
        elif self.weight_decay:
            g = g + x * decay
        mean += (g - mean) * new_mean
        squares[...] = squares * old_squares + g * g * new_squares
        x -= mean / (sqrt(squares) / correction + eps) * rate


class AdamW(Adam):
    """Adam, with weight decay applied to the parameters themselves."""

    _decoupled = True

    def __init__(
        self,
        params: Any,
        lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)
