"""Learning rates as functions of the number of steps taken so far."""

from __future__ import annotations

import math
from collections.abc import Callable

Schedule = Callable[[int], float]


def _check(operation: str, steps: int) -> None:
    if not steps >= 1:
        raise ValueError(f"{operation}: expected at least one step, got {steps}")


def linear(start: float, end: float, steps: int) -> Schedule:
    """From `start` to `end` in a straight line, and then `end`."""
    _check("linear", steps)
    return lambda step: start + (end - start) * min(step / steps, 1)


def cosine_decay(start: float, steps: int, end: float = 0.0) -> Schedule:
    """From `start` to `end` along half a cosine, and then `end`."""
    _check("cosine_decay", steps)
    return lambda step: end + (start - end) * (1 + math.cos(math.pi * min(step / steps, 1))) / 2


def exponential_decay(start: float, gamma: float) -> Schedule:
    """Multiplied by `gamma` at every step."""
    return step_decay(start, 1, gamma)


def step_decay(start: float, steps: int, gamma: float = 0.1) -> Schedule:
    """Multiplied by `gamma` after each run of this many steps."""
    _check("step_decay", steps)
    return lambda step: start * gamma ** (step // steps)


def warmup(steps: int, then: Schedule | float) -> Schedule:
    """Rises in equal steps to the first rate of `then`, which follows."""
    _check("warmup", steps)
    later = then if callable(then) else lambda step: then
    return lambda step: later(0) * (step + 1) / steps if step < steps else later(step - steps)
