"""Choices and permutations, which complete the generator."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import arange, asarray
from metalcore.array.indexing import take, take_along_axis
from metalcore.array.outputs import deliver
from metalcore.array.random.calls import require
from metalcore.array.random.distributions import Distributions
from metalcore.array.random.generator import Size, Where, device_for
from metalcore.array.scan import cumsum
from metalcore.array.sorting import argsort, searchsorted
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of, shape_of


def _labels(items: Any) -> bool:
    """Whether these are strings or objects, which stay in a NumPy array."""
    if isinstance(items, list | tuple) and any(isinstance(item, Array) for item in items):
        return False
    return not isinstance(items, Array) and np.asarray(items).dtype.kind in "OSUMm"


class Generator(Distributions):
    """Random arrays from Philox4x32-10, with the methods of NumPy's `Generator`."""

    def _order(self, shape: Size, device: Where, axis: int = -1) -> Array:
        return argsort(self.integers(2**64, size=shape, dtype=dtypes.uint64, device=device), axis)

    def permutation(self, x: Any, axis: int = 0, *, device: Where = None) -> Array:
        """The slices of `x` along an axis, or the integers below `x`, in a random order."""
        device = device_for("permutation", device, x)
        if not np.ndim(x):
            return self._order(max(operator.index(x), 0), device)
        if _labels(x):
            return np.take(x, self._order(np.shape(x)[axis], device).read(), axis)  # type: ignore[no-any-return,return-value,unused-ignore]
        array = asarray(x, device=device)
        axis = axis_of("permutation", axis, array.ndim)
        return take(array, self._order(array.shape[axis], device), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """`permutation` in place, of an array or a list."""
        if isinstance(x, list) and not axis:
            x[:] = [x[place] for place in self.permutation(len(x)).tolist()]
        elif isinstance(x, Array | np.ndarray) and x.ndim:
            x[...] = self.permutation(x, axis)
        else:
            raise TypeError(f"shuffle: expected an array with axis {axis} or a list, got {x!r}")

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Array:
        """Each line along an axis in an order of its own; with no axis, all the elements."""
        array = asarray(x)
        lines, axis = (array.reshape(-1), 0) if axis is None else (array, axis)
        mixed = take_along_axis(lines, self._order(lines.shape, array.device, axis), axis)
        return deliver("permuted", mixed.reshape(array.shape), out)

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
        *,
        device: Where = None,
    ) -> Array:
        """Slices of `a` along an axis, or integers below `a`, with equal chances or with `p`.

        Their order is always random.
        """
        device, shape = (
            device_for("choice", device, a, p),
            () if size is None else shape_of("choice", size),
        )
        if np.ndim(a) and _labels(a):
            chosen = self.choice(np.shape(a)[axis], size, replace, p, device=device)
            return np.take(a, chosen.read(), axis)  # type: ignore[no-any-return,return-value,unused-ignore]
        items = asarray(a, device=device) if np.ndim(a) else None
        count = (
            operator.index(a) if items is None else items.shape[axis_of("choice", axis, items.ndim)]
        )
        wanted = math.prod(shape)
        require("choice", count > 0 or not wanted, "something to choose from", a)
        require("choice", replace or wanted <= count, f"at most {count} with replace=False", wanted)
        if p is not None:
            given = asarray(p, device=device)
            chances = given.astype(dtypes.float64)
            require(
                "choice", chances.shape == (count,), f"{count} chances", f"shape {chances.shape}"
            )
            slack = math.sqrt(dtypes.finfo(dtypes.result_type(given, 1.0)).eps)
            whole = (chances >= 0).all() & (ew.abs(chances.sum() - 1) <= slack)
            require("choice", whole, "chances of at least 0 that add up to 1", p)
        if not wanted:
            places = arange(0, device=device)
        elif p is None and replace:
            places = self.integers(count, size=wanted, device=device)
        elif p is None:
            places = self._order(count, device)[:wanted]
        elif replace:
            edges = cumsum(chances)
            drawn = self.random(wanted, dtypes.float64, device=device)
            places = searchsorted(edges / edges[-1], drawn, "right")
        else:
            require("choice", (chances > 0).sum() >= wanted, f"{wanted} chances above 0", p)
            # The order in which clocks that run at these rates first ring.
            times = self.standard_exponential(count, dtypes.float64, device=device)
            places = argsort(times / chances)[:wanted]
        places = places.reshape(shape)
        return as_scalar(
            places.copy() if items is None else take(items, places, axis), size is None
        )

    def bytes(self, length: int) -> builtins.bytes:
        """Random bytes, on the host."""
        return self.integers(256, size=length, dtype=dtypes.uint8).tobytes()

    def spawn(self, n_children: int) -> list[Generator]:
        """Generators with seeds that are drawn from this one."""
        seeds = self.integers(2**64, size=n_children, dtype=dtypes.uint64)
        return [Generator(seed) for seed in seeds.tolist()]


class RandomState(Generator):
    """A `Generator` that also has the older names of `numpy.random`."""

    def rand(self, *shape: int, dtype: Any = None, device: Where = None) -> Array:
        """`random`, with the sizes as arguments."""
        return self.random(shape or None, dtype, device=device)

    def randn(self, *shape: int, dtype: Any = None, device: Where = None) -> Array:
        """`standard_normal`, with the sizes as arguments."""
        return self.standard_normal(shape or None, dtype, device=device)

    def random_integers(self, low: Any, high: Any = None, size: Size = None) -> Array:
        """Integers from `low` to `high`, or from 1 to `low`, with both ends."""
        low, high = (1, low) if high is None else (low, high)
        return self.integers(low, high, size, endpoint=True)

    randint = Generator.integers
    random_sample = Generator.random
