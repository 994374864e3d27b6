"""Chooses a token from logits."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.checks import whole_number
from metalcore.llm.errors import not_finite


class Sampler:
    """Divides by `temperature`, keeps the `top_k` likeliest, then the fewest that sum to `top_p`."""

    def __init__(
        self, operation: str, temperature: float, top_k: int | None, top_p: float, seed: int | None
    ) -> None:
        for name, value in (("temperature", temperature), ("top_p", top_p)):
            if not isinstance(value, Real):
                raise TypeError(f"{operation}: expected a number for {name}, got {value!r}")
        if not 0 <= temperature < math.inf:
            raise ValueError(f"{operation}: expected a temperature of 0 or more, got {temperature}")
        if not 0 <= top_p <= 1:
            raise ValueError(f"{operation}: expected top_p from 0 to 1, got {top_p}")
        self._temperature = float(temperature)
        self._top_k = 0 if top_k is None else whole_number(operation, "top_k", top_k)
        self._top_p = float(top_p)
        seed = None if seed is None else whole_number(operation, "seed", seed)
        self._random = np.random.default_rng(seed)
        self.greedy = temperature == 0 or self._top_k == 1

    def __call__(self, logits: NDArray[np.float32]) -> int:
        most = float(logits.max())
        if not math.isfinite(most):
            raise not_finite(most)
        least = (
            np.partition(logits, -self._top_k)[-self._top_k]
            if 0 < self._top_k < logits.size
            else -math.inf
        )
        ids = np.flatnonzero(logits >= least)
        if self._top_k or self._top_p < 1:
            ids = ids[np.argsort(-logits[ids], kind="stable")[: self._top_k or None]]
        with np.errstate(over="ignore"):
            totals = np.exp((logits[ids].astype(np.float64) - most) / self._temperature).cumsum()
        last = min(np.searchsorted(totals, self._top_p * totals[-1]), len(ids) - 1)
        return int(
            ids[np.searchsorted(totals[:last], self._random.random() * totals[last], "right")]
        )
