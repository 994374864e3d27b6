"""The linear layer."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.creation import zeros
from metalcore.array.kernels import raw
from metalcore.array.linalg import gemm
from metalcore.array.linalg.products import matmul
from metalcore.array.linalg.schedule import Destination, Layout, Schedule, is_aligned, problem_of
from metalcore.array.manipulation import broadcast_to, reshape
from metalcore.graph.dtypes import DType
from metalcore.nn.arguments import floats
from metalcore.nn.epilogue import IDENTITY, Activation, Epilogue, activation_of, no_epilogue
from metalcore.runtime import Buffer, Device

__all__ = ["linear"]

_SHADER = "nn/layers.metal"
_LEAST_FOR_VENDOR, _SHORTEST_FOR_VENDOR = 1 << 31, 1024
"""Multiply-adds, and terms in a sum, from which the vendor's speed repays a second pass."""

_Run = Callable[[Buffer, int, Buffer, int, Buffer, tuple[object, ...]], None]


@lru_cache(maxsize=1024)
def _plan(
    device: Device,
    dtype: DType,
    sizes: tuple[int, int, int],
    x: Layout,
    w: Layout,
    activation: Activation,
) -> _Run:
    rows, columns, depth = sizes
    numbers = gemm.numbers_of(device, dtype)
    to = Destination(0, columns, 1)
    large = math.prod(sizes) >= _LEAST_FOR_VENDOR and depth >= _SHORTEST_FOR_VENDOR
    if large and (vendor := gemm.by_vendor(device, numbers.unrounded, sizes, (), x, w)):
        width = to.width(columns, numbers, 4)
        defines = numbers.defines() | activation.defines
        finish = device.builtin(_SHADER, "add_splits", RESULT_WIDTH=width, **defines)

        def in_two_passes(
            a: Buffer, i: int, b: Buffer, j: int, out: Buffer, epilogue: tuple[object, ...]
        ) -> None:
            sums = raw(device, rows * columns * numbers.sum_bytes)
            vendor(a, i, b, j, sums)
            finish(sums, 1, out, to.pack(), *epilogue, grid=(columns // width, rows))

        return in_two_passes

    accesses = x.access(rows, depth, numbers), w.access(columns, depth, numbers)
    problem = problem_of(numbers, (*sizes, 1), *accesses)
    run = Schedule(device, _SHADER, "linear", numbers, problem, (), to, activation.defines)
    left, right = x.pack(), w.pack()
    return lambda a, i, b, j, out, epilogue: run(
        (a, i, left, b, j, right), out, epilogue, no_epilogue(a)
    )


def _matrix(x: Array) -> tuple[Buffer, int, Layout]:
    buffer, offset, (outer, depth) = kernels.strided(x)
    return buffer, offset, Layout(outer, depth, (), is_aligned(offset, x.dtype))


def linear(input: Any, weight: Any, bias: Any = None, *, activation: Any = None) -> Array:
    """activation(input @ weight.T + bias), rounded once. `weight` is (out, in), or (in,)."""
    x, w, b = floats("linear", input=input, weight=weight, bias=bias)
    fused = activation_of("linear", activation)
    if w is None or w.ndim not in (1, 2) or x.shape[-1:] != w.shape[-1:]:
        raise ValueError(
            "linear: expected input (..., in) and weight (out, in), got "
            f"{x.shape} and {getattr(w, 'shape', None)}"
        )
    if b is not None and b.shape not in (w.shape[:-1], (), (1,)):
        raise ValueError(
            f"linear: expected bias of shape {w.shape[:-1]} for weight {w.shape}, got {b.shape}"
        )
    if b is None and fused == IDENTITY:
        return matmul(x, w.T)

    shape = x.shape[:-1] + w.shape[:-1]
    rows, columns, depth = math.prod(x.shape[:-1]), math.prod(w.shape[:-1]), x.shape[-1]
    device, dtype = x.device, x.dtype
    if not rows * columns:
        return zeros(shape, dtype=dtype, device=device)
    if not depth:
        x, w = (zeros((n, 1), dtype=dtype, device=device) for n in (rows, columns))
        depth = 1
    if b is not None and b.size != columns:
        b = broadcast_to(b, (columns,))
    a, a_offset, left = _matrix(reshape(x, (rows, depth)))
    c, c_offset, right = _matrix(w if w.ndim == 2 else w[None])
    out = raw(device, rows * columns * dtype.itemsize)
    run = _plan(device, dtype, (rows, columns, depth), left, right, fused)
    run(a, a_offset, c, c_offset, out, Epilogue(b, None, fused).arguments(a))
    return kernels.adopt(out, dtype, shape)
