"""The frequencies of rotary position embedding, and the ways in which models stretch them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray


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

    @classmethod
    def of(cls, base: float, size: int, split: bool) -> Rotary:
        return cls(base ** (-np.arange(0, size - 1, 2) / size), base, split)

    def divided(self, factors: float | NDArray[np.floating]) -> Rotary:
        return replace(self, frequencies=self.frequencies / factors)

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
