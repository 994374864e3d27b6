"""Matrices as the factorisations take them: one stack, of 32 or 64 bits."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from metalcore import _core
from metalcore.array.core import Array, as_scalar
from metalcore.array.linalg.vectors import matrices
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Shape
from metalcore.graph.primitives import DETACH


def floating(x: Array) -> tuple[Array, DType]:
    """`x` in a dtype to work in, and the dtype of results. Integers become float64, as in NumPy."""
    dtype = x.dtype if dtypes.kind_of(x.dtype) in "fc" else dtypes.float64
    return x.astype(dtypes.float32 if dtype.itemsize == 2 else dtype, copy=False), dtype


def constant(x: Array) -> Array:
    """The same values, which no derivative follows."""
    return Array._node(x.device, DETACH, x.shape, x.dtype, x) if _core.is_differentiated(x) else x


class Host:
    """Work that needs values. `vmap` puts its own in `host`, which does it once for all examples."""

    def refuse(self, faults: Array, message: str) -> None:
        if faults.any() if faults.ndim else faults:
            raise LinAlgError(message)

    def compute(self, function: Callable[[Array], list[Array]], stack: Array) -> list[Array]:
        """`function` gives stacks as long as the one that it takes."""
        return function(stack)


host = ContextVar("host", default=Host())  # noqa: B039 (it has no state)


def checked(result: Array, fault: Array, message: str) -> Array:
    """It waits for `fault`, by when all the work on `result` has been queued."""
    if not _core.is_followed(fault):
        _core.evaluate(result, fault)
    host.get().refuse(fault, message)
    return result


class Stack(NamedTuple):
    matrices: Array
    batch: Shape
    dtype: DType

    @classmethod
    def of(cls, name: str, x: Any, square: bool = False) -> Stack:
        array, dtype = floating(matrices(name, x, square))
        batch = array.shape[:-2]
        return cls(array.reshape(math.prod(batch), *array.shape[-2:]), batch, dtype)

    def result(self, x: Array) -> Array:
        """With the batch's axes, in the precision that was given."""
        dtype = self.dtype if x.dtype.kind == "c" else dtypes.real_part(self.dtype)
        return as_scalar(
            x.astype(dtype, copy=not x.contiguous).reshape((*self.batch, *x.shape[1:]))
        )
