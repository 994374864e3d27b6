"""Batched matrix products on untyped buffers, by our kernels or by the vendor's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from metalcore import _core
from metalcore.array.linalg import tiling
from metalcore.array.linalg.schedule import Destination, GemmSchedule, Numbers, Operand, problem_of
from metalcore.array.linalg.tiling import GemmProblem
from metalcore.graph.dtypes import DType
from metalcore.runtime import Buffer, Device

Multiply = Callable[[Buffer, int, Buffer, int, Sequence[Any]], None]
"""Takes each operand's buffer and first element, then the contiguous result in a sequence, or an
epilogue's arguments."""

_F64, _C64 = "metalcore::f64", "metalcore::complex<float>"
_C128 = f"metalcore::complex<{_F64}>"
# Sums of signed integers wrap to the same bits as those of unsigned ones.
_INTEGERS = {8: "uchar", 16: "ushort", 32: "uint", 64: "ulong"}
NUMBERS = {
    "bool": Numbers("uchar", "uint", "bool", 1, 4, 1),
    **{
        f"{kind}{bits}": Numbers(
            name, _INTEGERS[max(bits, 32)], name, bits // 8, max(bits // 8, 4), bits // 8
        )
        for bits, name in _INTEGERS.items()
        for kind in ("int", "uint")
    },
    "float16": Numbers("half", "float", "half", 2, 4, 2),
    "bfloat16": Numbers("bfloat", "float", "bfloat", 2, 4, 2),
    "float32": Numbers("float", "float", "float", 4, 4, 4),
    "float64": Numbers(_F64, _F64, _F64, 8, 8, 8),
    "complex64": Numbers(_C64, _C64, _C64, 8, 8, 8),
    "complex128": Numbers(_C128, _C128, _C128, 16, 16, 16),
}

_VENDOR_SCALARS = {"half": "float16", "bfloat": "bfloat16", "float": "float32", _F64: "float64"}
_LEAST_FOR_VENDOR = 1 << 22
"""Multiply-adds. A smaller product takes less time than the call into the vendor's library."""


def numbers_of(device: Device, dtype: DType) -> Numbers:
    numbers = NUMBERS[dtype.name]
    return numbers._replace(software=_F64 in numbers.sum and "float64" not in device.features)


def _vendor_layout(
    layout: Operand, rows: int, columns: int, strides: tuple[int, int], batch_shape: tuple[int, ...]
) -> tuple[int, int, bool] | None:
    """The pitch, the batch stride and whether it is transposed; `None` if there are none."""
    if len(batch_shape) > 1 or min(layout.batch, default=0) < 0:
        return None
    batch = layout.batch[0] if batch_shape else 0
    for transposed in (False, True):
        lines, length = (columns, rows) if transposed else (rows, columns)
        pitch, step = strides[::-1] if transposed else strides
        pitch = pitch if lines > 1 else length
        if (step == 1 or length == 1) and length <= pitch < 2**31:
            return pitch, batch, transposed
    return None


def by_vendor(
    device: Device,
    numbers: Numbers,
    sizes: tuple[int, int, int],
    batch_shape: tuple[int, ...],
    left: Operand,
    right: Operand,
) -> Multiply | None:
    """The vendor's product, if the device has one that serves these operands."""
    rows, columns, depth = sizes
    batches = math.prod(batch_shape)
    if (
        "vendor_gemm" not in device.features
        or numbers.element not in _VENDOR_SCALARS
        or numbers.software
        or rows * columns * depth * batches < _LEAST_FOR_VENDOR
        or max(*sizes, batches) >= 2**31
    ):
        return None
    first = _vendor_layout(left, rows, depth, (left.outer, left.depth), batch_shape)
    second = _vendor_layout(right, depth, columns, (right.depth, right.outer), batch_shape)
    if first is None or second is None:
        return None
    types = (
        _core.scalars.index(_VENDOR_SCALARS[numbers.element]),
        _core.scalars.index(_VENDOR_SCALARS[numbers.result]),
    )
    return lambda a, a_offset, b, b_offset, out: device._vendor_gemm(
        types, (*sizes, batches), a, (a_offset, *first), b, (b_offset, *second), out[0]
    )


def _oriented(
    numbers: Numbers,
    sizes: tuple[int, int, int],
    batch_shape: tuple[int, ...],
    left: Operand,
    right: Operand,
) -> tuple[GemmProblem, bool]:
    """The problem for the engines, and whether it is the transpose."""
    rows, columns, depth = sizes
    # The skinny engines stream their right operand, so that should be the large one.
    swap = columns <= 4 < rows and (depth >= 32 or abs(left.outer) == 1)
    if swap:
        rows, columns, left, right = columns, rows, right, left
    accesses = left.access(rows, depth, numbers), right.access(columns, depth, numbers)
    return problem_of(numbers, (rows, columns, depth, math.prod(batch_shape)), *accesses), swap


def rivals(device: Device, *product: Any) -> int:
    """How many values of `plan`'s `rival` are worth timing, for its arguments up to `right`."""
    return tiling.rivals(device, _oriented(*product)[0])


def by_shader(
    device: Device,
    numbers: Numbers,
    sizes: tuple[int, int, int],
    batch_shape: tuple[int, ...],
    left: Operand,
    right: Operand,
    epilogue: str = "",
    rival: int = 0,
) -> Multiply:
    rows, columns, depth = sizes
    problem, swap = _oriented(numbers, sizes, batch_shape, left, right)
    problem, name = problem._replace(rival=rival), "matmul"
    if numbers.element == _C128 and not swap:
        # The one tiled engine for software doubles takes reals.
        parts = problem._replace(columns=2 * columns, depth=2 * depth, element_bytes=8, sum_bytes=8)
        if tiling.choose(device, parts).defines["ENGINE"] == tiling.EMULATED:
            problem, name, columns = parts, "complex_matmul", 2 * columns
            numbers = NUMBERS["float64"]._replace(software=True)
    to = Destination(rows * columns, columns, 1)
    if swap:
        to = Destination(rows * columns, 1 if columns > 1 else 0, columns)
        left, right = right, left
    run = GemmSchedule(
        device, f"gemm/{name}.metal", name, numbers, problem, batch_shape, to, epilogue, swap
    )
    first, second = left.pack(), right.pack()
    if swap:
        return lambda a, a_offset, b, b_offset, out: run(
            (b, b_offset, first, a, a_offset, second), out
        )
    return lambda a, a_offset, b, b_offset, out: run((a, a_offset, first, b, b_offset, second), out)


@lru_cache(maxsize=1024)
def plan(
    device: Device,
    numbers: Numbers,
    sizes: tuple[int, int, int],
    batch_shape: tuple[int, ...],
    left: Operand,
    right: Operand,
    epilogue: str = "",
    rival: int = 0,
) -> Multiply:
    """The product of matrices whose `sizes` are the rows, the columns and the shared depth.

    No size is zero. `batch_shape` has at most three axes, innermost first.
    """
    arguments = device, numbers, sizes, batch_shape, left, right
    return (None if epilogue else by_vendor(*arguments)) or by_shader(*arguments, epilogue, rival)
