"""Turns a product into the dispatches of a kernel that is built on shaders/gemm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from metalcore.array.kernels import raw
from metalcore.array.linalg import tiling
from metalcore.array.linalg.tiling import CPU_RUN, Access, GemmProblem
from metalcore.graph.dtypes import DType
from metalcore.runtime import Buffer, Device, Kernel
from metalcore.runtime.grids import divide_up
from metalcore.runtime.structs import ShaderStruct

_LAYOUT = ShaderStruct("gemm/operands.h", "Layout")
_DESTINATION = ShaderStruct("gemm/operands.h", "Destination")
_PRODUCT = ShaderStruct("gemm/operands.h", "Product")
BATCH_AXES = 3
LARGEST_AXIS = 2**31 - 2**16
"""The engines index with 31 bits, and look a little way past the end."""


class Numbers(NamedTuple):
    """The MSL types of a product, and their sizes in bytes."""

    element: str
    sum: str
    result: str
    element_bytes: int
    sum_bytes: int
    result_bytes: int
    software: bool = False

    @property
    def unrounded(self) -> Numbers:
        return self._replace(result=self.sum, result_bytes=self.sum_bytes)

    @property
    def in_runs(self) -> bool:
        """Whether several elements are worth a variant that moves them at once."""
        return self.sum in ("float", "metalcore::f64") and not self.software

    @property
    def cost(self) -> int:
        """Of one multiply-add, where float32's is 1."""
        return (self.sum_bytes // 4) ** 2 * (25 if self.software else 1)

    def defines(self) -> dict[str, object]:
        return {
            "ELEMENT": self.element,
            "SUM": self.sum,
            "RESULT": self.result,
            "WIDE_SUMS": "::" in self.sum,
        }


class Operand(NamedTuple):
    """An operand's strides in elements. Batch axes come innermost first."""

    outer: int
    depth: int
    batch: tuple[int, ...] = ()
    aligned: bool = True
    """Whether the first element lies on 16 bytes."""

    def pack(self) -> bytes:
        return _LAYOUT.pack(self.outer, self.depth, *(*self.batch, 0, 0, 0)[:BATCH_AXES])

    def access(self, outers: int, depths: int, numbers: Numbers) -> Access:
        along_depth = outers == 1 or (depths > 1 and abs(self.depth) <= abs(self.outer))
        if along_depth:
            step, length, others = self.depth, depths, self.outer if outers > 1 else 0
        else:
            step, length, others = self.outer, outers, self.depth if depths > 1 else 0
        width = 16 // numbers.element_bytes
        near = along_depth or abs(others) * numbers.element_bytes < 2**31
        whole = near and math.gcd(length, others, *self.batch) % width == 0
        return Access(
            along_depth, width if numbers.in_runs and self.aligned and step == 1 and whole else 1
        )


class Destination(NamedTuple):
    """The result's strides in elements, from the start of a new buffer."""

    batch: int
    row: int
    column: int
    section: int = 0
    section_rows: int = LARGEST_AXIS
    """Rows come in sections of this many, such as the pixels of one image."""
    split: int = 0
    batch_columns: int = 0
    """An epilogue counts columns on from one batch to the next, by this many."""

    def pack(self) -> bytes:
        strides = self.split, self.batch, self.section, self.row, self.column
        return _DESTINATION.pack(*strides, *divisor(self.section_rows), self.batch_columns)

    def width(self, columns: int, numbers: Numbers, most: int) -> int:
        """How many sums are stored at once, by an engine that can give `most`."""
        if not numbers.in_runs or self.column != 1:
            return 1
        common = math.gcd(columns, self.batch, self.row, self.section, most)
        widths = (CPU_RUN, 4) if numbers.sum_bytes == 4 else (2,)
        return next((width for width in widths if common % width == 0), 1)


def divisor(value: int) -> tuple[int, int, int]:
    """A `gemm::Divisor`: division by `value` as a multiplication and a shift."""
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


def is_aligned(offset: int, dtype: DType) -> bool:
    """Whether this element of an array's storage lies on 16 bytes, as the first always does."""
    return offset * dtype.itemsize % 16 == 0


def problem_of(
    numbers: Numbers,
    sizes: tuple[int, int, int, int],
    left: Access,
    right: Access,
    gathered: bool = False,
) -> GemmProblem:
    """`sizes` are the rows, columns, depth and batches."""
    widths = numbers.element_bytes, numbers.sum_bytes
    return GemmProblem(
        *sizes, left, right, *widths, numbers.sum == "float", numbers.software, gathered
    )


@lru_cache(maxsize=256)
def storing(device: Device, epilogue: str, shader: str, name: str, **defines: object) -> Kernel:
    """A built-in kernel that stores through gemm/results.h, by `epilogue` unless that is empty."""
    if not epilogue:
        return device.builtin(shader, name, **defines)
    return device.compile(f"{epilogue}#include <metalcore/{shader}>\n", defines=defines)[name]


def results(buffers: Sequence[Buffer], numbers: bytearray) -> Sequence[object]:
    """The last arguments of such a kernel, from what a launcher is given after its inputs."""
    return (*buffers, bytes(numbers)) if numbers else buffers


class GemmSchedule:
    """One product's kernels and grids, worked out once for its shapes.

    Kernel `name` of `shader` takes the operands, a `gemm::Product`, a `gemm::Destination` and the
    `results`. Where the depth is split, it stores plain sums and `add_splits` runs the epilogue.
    """

    def __init__(
        self,
        device: Device,
        shader: str,
        name: str,
        numbers: Numbers,
        problem: GemmProblem,
        batch_shape: Sequence[int],
        to: Destination,
        epilogue: str = "",
        transposed: bool = False,
        tiles: tiling.Tiling | None = None,
    ) -> None:
        rows, columns, depth, batches = problem[:4]
        tiles = tiles or tiling.choose(device, problem)
        blocks = divide_up(rows, tiles.block[0]) * divide_up(columns, tiles.block[1])
        if max(rows, columns, depth, batches, blocks * tiles.threads // 2) > LARGEST_AXIS:
            raise ValueError(
                f"{name}: expected at most {LARGEST_AXIS} rows, columns, terms in a sum, matrices "
                f"and blocks of the result, got {batches} of {rows} x {depth} by {depth} x {columns}"
            )
        inner, middle = (*batch_shape, 1, 1)[:2]
        sizes = rows, columns, depth, tiles.split_depth, *tiles.block
        self._device = device
        self._product = _PRODUCT.pack(*sizes, *divisor(inner), *divisor(middle))
        self._splits = divide_up(depth, tiles.split_depth)
        self._launch: dict[str, Any] = {
            "grid": (blocks * tiles.threads, self._splits, batches),
            "threadgroup": tiles.threadgroup,
            "estimated_work": float(math.prod(problem[:4]) * numbers.cost),
        }
        self._to = to.pack()

        defines = {
            **tiles.defines,
            "LEFT_ALONG_DEPTH": tiles.left.along_depth,
            "LEFT_WIDTH": tiles.left.width,
            "RIGHT_ALONG_DEPTH": tiles.right.along_depth,
            "RIGHT_WIDTH": tiles.right.width,
        }
        width = to.width(columns, numbers, tiles.widest_store if self._splits == 1 else 4)
        last = numbers.defines() | {"RESULT_WIDTH": width}
        if epilogue and transposed:
            last["TRANSPOSED"] = True
        if self._splits == 1:
            self._kernel = storing(device, epilogue, shader, name, **defines, **last)
            return
        partials = Destination(rows * columns, columns, 1, split=batches * rows * columns)
        defines["RESULT_WIDTH"] = partials.width(columns, numbers.unrounded, tiles.widest_store)
        self._kernel = device.builtin(shader, name, **defines, **numbers.unrounded.defines())
        self._partials = partials.pack(), self._splits * partials.split * numbers.sum_bytes
        self._add = storing(device, epilogue, "gemm/matmul.metal", "add_splits", **last)
        self._add_grid = columns // width, rows, batches

    def __call__(self, operands: Sequence[object], results: Sequence[object]) -> None:
        if self._splits == 1:
            self._kernel(*operands, self._product, self._to, *results, **self._launch)
            return
        to, nbytes = self._partials
        partials = raw(self._device, nbytes)
        self._kernel(*operands, self._product, to, partials, **self._launch)
        self._add(partials, self._splits, self._to, *results, grid=self._add_grid)
