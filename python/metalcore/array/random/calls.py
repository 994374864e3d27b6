"""One call of a distribution: its checked parameters, and the draws that it is made from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array import elementwise as ew
from metalcore.array import kernels
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import asarray, full
from metalcore.array.joining import stack
from metalcore.array.random.generator import (
    Primaries,
    Size,
    Where,
    device_for,
    real_dtype,
    real_parameter,
    shape_for,
)
from metalcore.graph import dtypes

DOMAINS: dict[str, Callable[[Any], Any]] = {
    "any": lambda x: True,
    "at least 0": lambda x: x >= 0,
    "above 0": lambda x: x > 0,
    "above 1": lambda x: x > 1,
    "in [0, 1]": lambda x: (x >= 0) & (x <= 1),
    "in (0, 1]": lambda x: (x > 0) & (x <= 1),
    "in [0, 1)": lambda x: (x >= 0) & (x < 1),
    "whole, in [0, 2**53]": lambda x: (x >= 0) & (x <= 2**53) & (x % 1 == 0),
    "whole, in [0, 10**9)": lambda x: (x >= 0) & (x < 10**9) & (x % 1 == 0),
    "in [0, 2**53]": lambda x: (x >= 0) & (x <= 2**53),
}
ANY, NOT_NEGATIVE, POSITIVE, OVER_ONE, CHANCE, SOME_CHANCE, NO_CERTAINTY, TRIALS, ITEMS, RATE = (
    DOMAINS
)


def require(name: str, holds: Any, what: str, got: Any) -> None:
    """A graph that is being recorded cannot read what lies on the device."""
    if not (isinstance(holds, Array) and _core.is_recording()) and not np.all(holds):
        raise ValueError(f"{name}: expected {what}, got {got}")


class DrawRequest:
    """The checked parameters of one call, and draws of its shape."""

    def __init__(
        self,
        source: Primaries,
        name: str,
        size: Size,
        dtype: Any,
        device: Where,
        **given: tuple[Any, str],
    ) -> None:
        values = [value for value, _ in given.values()]
        self.source, self.scalar = source, size is None
        self.dtype = real_dtype(name, dtype, *values)
        self.wide = dtypes.result_type(self.dtype, dtypes.float32)
        self.device = device_for(name, device, *values)
        self.given = [real_parameter(name, value) for value in values]
        self.shape = shape_for(name, size, *self.given)
        for (key, (value, domain)), array in zip(given.items(), self.given, strict=True):
            require(name, DOMAINS[domain](array), f"{key} {domain}", value)

    @property
    def parameters(self) -> list[Array]:
        return [self._array(each, self.wide) for each in self.given]

    def _array(self, value: Any, dtype: dtypes.DType) -> Array:
        if isinstance(value, Array) or np.ndim(value):
            return asarray(value, dtype, device=self.device)
        return full((), float(value), dtype, device=self.device)

    def uniform(self) -> Array:
        """Strictly between 0 and 1."""
        drawn = self.source.random(self.shape, self.wide, device=self.device)
        return ew.maximum(drawn, float(dtypes.finfo(self.wide).eps) / 4)

    def exponential(self) -> Array:
        return -ew.log1p(-self.uniform())

    def normal(self) -> Array:
        return self.source.standard_normal(self.shape, self.wide, device=self.device)

    def sampled(self, sampler: str, *parameters: Any) -> Array:
        """As float64."""
        arrays = [self._array(each, dtypes.float64) for each in (*parameters, 0, 0)[:3]]
        shared = not any(each.ndim for each in arrays)
        table = stack([each if shared else full(self.shape, each) for each in arrays])
        kernel = self.device.builtin("random/sampled.metal", "random_sampled", SAMPLER=sampler)
        bound = [kernels.reading(table), int(shared)]
        return self.source._draw(kernel, bound, dtypes.float64, self.shape, 1)

    def gamma(self, shape: Any) -> Array:
        return self.sampled("gamma", shape)

    def log_gamma(self, shape: Any) -> Array:
        """For shapes so small that the numbers themselves would be 0."""
        return ew.subtract(ew.log(self.gamma(shape + 1)), self.exponential() / shape)

    def noncentral_chisquare(self, df: Any, shift: Any) -> Array:
        return 2 * self.gamma(df / 2 + self.sampled("poisson", shift / 2))

    def reals(self, x: Array) -> Array:
        return as_scalar(x.astype(self.dtype), self.scalar)

    def counts(self, x: Array) -> Array:
        return as_scalar(ew.minimum(x, 2.0**63 - 2.0**39).astype(dtypes.int64), self.scalar)
