"""`kernel_op`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from metalcore.array import conversion
from metalcore.array.core import Array
from metalcore.array.kernels import raw
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, dense, layout_of, shape_of
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.runtime import Buffer, Device, Kernel, arguments
from metalcore.transforms.derivatives import stop_gradient
from metalcore.transforms.rules import Rules, define
from metalcore.transforms.tape import active, user_line
from metalcore.transforms.values import is_inexact, viewed

_ALIGNMENT = 256


class Spec(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _starts(outputs: Sequence[Spec]) -> list[int]:
    """Where each output begins in the node's bytes, and then their end."""
    starts = [0]
    for spec in outputs:
        starts.append(starts[-1] - spec.nbytes // -_ALIGNMENT * _ALIGNMENT)
    return starts


@dataclass(frozen=True, slots=True)
class UserKernel(LibraryPrimitive):
    """A kernel's outputs, one after another. They start as zeros."""

    kernel: Kernel
    inputs: tuple[Any, ...]
    """A `Spec` for each array, and the other arguments themselves."""
    outputs: tuple[Spec, ...]
    launch: tuple[tuple[str, Any], ...]
    text: str
    """Of the inputs, which tells 0.0 from -0.0."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"kernel '{self.kernel.name}'"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        def launch(buffers: Sequence[Buffer], _: bytearray) -> None:
            buffers[-1]._fill(0)
            self.kernel(*self.bound(buffers), **dict(self.launch))

        return launch

    def bound(self, buffers: Sequence[Buffer]) -> list[Any]:
        def typed(memory: Buffer, start: int, spec: Spec) -> Buffer:
            part = Buffer(memory, start, spec.nbytes)
            return part._typed(self.kernel.device, spec.dtype, spec.shape)

        given = iter(buffers)
        inputs = (typed(next(given), 0, x) if isinstance(x, Spec) else x for x in self.inputs)
        starts = zip(_starts(self.outputs), self.outputs, strict=False)
        outputs = (typed(buffers[-1], start, spec) for start, spec in starts)
        return [next(outputs if p.writable else inputs) for p in self.kernel._inputs]


define(UserKernel, Rules("it is written by hand"))


@lru_cache(1 << 8)
def _check(op: UserKernel) -> None:
    """An empty launch, so that a wrong argument is an error of the call and not of a later read."""
    sizes = [x.nbytes for x in op.inputs if isinstance(x, Spec)] + _starts(op.outputs)[-1:]
    launch = dict(op.launch)
    op.kernel._prepare((0,) * len(op.kernel._inputs), dict(launch))
    launch |= {key: 0 for key in ("grid", "groups") if key in launch}
    op.kernel(*op.bound([raw(op.kernel.device, size) for size in sizes]), **launch)


def _spec(given: Any) -> Spec:
    if hasattr(given, "shape") and hasattr(given, "dtype"):
        given = given.shape, given.dtype
    if not isinstance(given, tuple) or len(given) != 2:
        raise TypeError(
            f"kernel_op: expected an array or (shape, dtype) for each output, got {given!r}"
        )
    return Spec(shape_of("kernel_op", given[0]), dtypes.canonical(given[1]))


def _results(op: UserKernel, arrays: Sequence[Array]) -> list[Array]:
    starts = _starts(op.outputs)
    # As floats, so that a derivative comes upon the kernel and is not taken for zero.
    shape, dtype = op.outputs[0] if len(op.outputs) == 1 else ((starts[-1] // 4,), dtypes.float32)
    node = Array._node(op.kernel.device, op, shape, dtype, *arrays)
    for tape in active.tapes:
        tape.lines[tape.core.place_of(node)] = user_line()
    if len(op.outputs) == 1:
        return [node]
    results = []
    for start, (shape, dtype) in zip(starts, op.outputs, strict=False):
        part = viewed(node, layout_of(shape, dense(shape).strides, start // dtype.itemsize), dtype)
        results.append(part.copy() if is_inexact(dtype) else stop_gradient(part))
    return results


def kernel_op(
    kernel: Kernel,
    *,
    outputs: Any,
    grid: Any = None,
    groups: Any = None,
    threadgroup: Any = None,
    threadgroup_memory: Any = None,
) -> Callable[..., Any]:
    """A kernel as a function of arrays, which is deferred and can be mapped like any other.

    The function takes the kernel's read-only arguments. It returns new arrays for the writable
    ones, which start as zeros: one array, or a tuple if `outputs` is a list. Each output is given
    as `(shape, dtype)` or as an array like it. Every option may be a function of the arguments.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel_op: expected a kernel, got {type(kernel).__name__}")
    if (grid is None) == (groups is None):
        raise TypeError("kernel_op: expected one of grid and groups")
    read = [p for p in kernel._inputs if not p.writable]
    sizes = {"grid": grid, "groups": groups, "threadgroup": threadgroup}
    sizes["threadgroup_memory"] = threadgroup_memory

    def operation(*args: Any, **named: Any) -> Any:
        given: list[Any] = [
            conversion.from_host(kernel.name, x, x.dtype, kernel.device)
            if isinstance(x, np.ndarray)
            else x
            for x in arguments.in_order(kernel.name, read, args, named)
        ]
        inputs = []
        for parameter, x in zip(read, given, strict=True):
            site = arguments.site(kernel.name, parameter)
            if isinstance(x, Array) and x.device is not kernel.device:
                raise ValueError(f"{site}: expected an array on {kernel.device}, got {x.device}")
            if isinstance(x, Array):
                inputs.append(Spec(x.shape, x.dtype))
            else:
                inputs.append(arguments.inline(site, x, "float" in parameter.scalar))  # type: ignore[arg-type]
        wanted = outputs(*given) if callable(outputs) else outputs
        specs = tuple(map(_spec, wanted if isinstance(wanted, list) else [wanted]))
        if not specs or len(specs) != len(kernel._inputs) - len(read):
            raise TypeError(
                f"kernel_op: expected an output for each writable argument of {kernel!r}, "
                f"got {len(specs)}"
            )
        chosen = {key: x(*given) if callable(x) else x for key, x in sizes.items() if x is not None}
        launch = tuple((key, tuple(x) if isinstance(x, list) else x) for key, x in chosen.items())
        op = UserKernel(kernel, tuple(inputs), specs, launch, repr(inputs))
        _check(op)
        results = _results(op, [x for x in given if isinstance(x, Array)])
        return tuple(results) if isinstance(wanted, list) else results[0]

    operation.__name__ = operation.__qualname__ = kernel.name
    return operation
