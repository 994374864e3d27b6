"""Rotary position embedding, and the ways in which models stretch its frequencies."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from metalcore.array.core import Array
from metalcore.array.elementwise import cos, sin
from metalcore.array.joining import concat, stack
from metalcore.graph import dtypes


def turns_of(positions: Array, frequencies: Array, magnitude: float = 1) -> Array:
    """[tokens, 3, pairs]: the cosine of each angle, its sine negated, and its sine."""
    angles = positions.astype(dtypes.float32)[:, None] * frequencies
    return stack([cos(angles), -sin(angles), sin(angles)], axis=1) * magnitude


def rotated(x: Array, turns: Array, split: bool) -> Array:
    """Turns the first pairs of each head of x: [tokens, heads, size]."""
    (tokens, heads, size), count = x.shape, turns.shape[-1]
    first = x[..., : 2 * count]
    if split:
        pairs = first.reshape(tokens, heads, 2, count)
        turned = pairs * turns[:, None, :1] + pairs[:, :, ::-1] * turns[:, None, 1:]
    else:
        pairs, turns = first.reshape(tokens, heads, count, 2), turns.swapaxes(1, 2)[:, None]
        turned = pairs * turns[..., :1] + pairs[..., ::-1] * turns[..., 1:]
    turned = turned.reshape(first.shape)
    return turned if 2 * count == size else concat([turned, x[..., 2 * count :]], axis=-1)


def yarn_magnitude(factor: float, weight: float = 1) -> float:
    return 1 + 0.1 * weight * math.log(max(factor, 1))


@dataclass(frozen=True, eq=False)
class Rotary:
    frequencies: NDArray[np.float64] = field(repr=False)
    """Radians a position, for each pair."""
    base: float
    split: bool
    """Whether element i pairs with i + pairs (NeoX), or with its neighbour."""
    magnitude: float = 1.0
    beyond: tuple[int, Rotary] | None = None
    """For LongRoPE: a length, and what takes this one's place in a longer context."""

    @classmethod
    def of(cls, base: float, size: int, split: bool) -> Rotary:
        return cls(base ** (-np.arange(0, size - 1, 2) / size), base, split)

    def divided(self, factors: float | NDArray[np.floating]) -> Rotary:
        return replace(self, frequencies=self.frequencies / factors)

    def long(self, context: int, short: NDArray[np.floating], long: NDArray[np.floating]) -> Rotary:
        """LongRoPE: a factor for each pair up to `context`, and another beyond it."""
        return replace(self.divided(short), beyond=(context, self.divided(long)))

    def for_context(self, tokens: int) -> Rotary:
        if self.beyond is None or tokens <= self.beyond[0]:
            return self
        return replace(self.beyond[1], magnitude=self.magnitude)

    def _blend(self, factor: float, unchanged: NDArray[np.float64]) -> Rotary:
        share = np.clip(unchanged, 0, 1)
        return replace(self, frequencies=self.frequencies * (share + (1 - share) / factor))

    def llama3(self, factor: float, context: int, low: float, high: float) -> Rotary:
        """Slows the pairs that turn fewer than `low` times in `context`, and none above `high`."""
        turns = context * self.frequencies / (2 * math.pi)
        return self._blend(factor, (turns - low) / max(high - low, 1e-9))

    def yarn(
        self, factor: float, context: float, slow: float, fast: float, whole: bool = True
    ) -> Rotary:
        """The same idea, with a ramp over the pairs' indices and a larger magnitude.

        With `whole`, the ramp starts and ends on a pair.
        """
        pairs = len(self.frequencies)
        first, last = (
            pairs * math.log(context / (2 * math.pi * turns)) / max(math.log(self.base), 1e-9)
            for turns in (fast, slow)
        )
        if whole:
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, 2 * pairs - 1)
        blended = self._blend(factor, 1 - (np.arange(pairs) - first) / (last - first or 1e-3))
        return replace(blended, magnitude=yarn_magnitude(factor))
