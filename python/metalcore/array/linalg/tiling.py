"""Chooses the engine of shaders/gemm, and its sizes, for one product on one device."""

from __future__ import annotations

import math
from typing import NamedTuple

from metalcore.runtime import Device
from metalcore.runtime.grids import divide_up, round_up

DOT_TILES, PLAIN, DOTS, PANELS, REGISTERS, TILES, EMULATED = range(-1, 6)

CPU_RUN = 16
"""Elements that a CPU moves at once, where sizes allow."""

_SPLITS = 1, 2, 3, 4, 6, 8, 9, 12, 16, 18, 24, 32, 64, 128, 256
_MOST_SPLITS = 1024
_LONGEST_SUM = 1 << 15
"""A longer sum of a skinny product is split, since rounding errors grow along a chain."""
_UNKNOWN_UNITS = 16
_LEAST_FITTED, _LEAST_TUNED = 1 << 20, 1 << 24
"""Multiply-adds. Under these, a block of its own is not worth compiling, and then not timing."""
_MOST_RIVALS = 3
_FEW_ROWS = 40
"""Up to this many, packing a CPU's right operand costs more than it saves."""


class Access(NamedTuple):
    """How an operand is read: in runs of `width` elements, along its depth or its other axis."""

    along_depth: bool
    width: int


class GemmProblem(NamedTuple):
    """Everything that the choice depends on, besides the device."""

    rows: int
    columns: int
    depth: int
    batches: int
    left: Access
    right: Access
    element_bytes: int
    sum_bytes: int
    float_sums: bool
    software_sums: bool
    """Whether the arithmetic is emulated."""
    gathered: bool
    """Whether the left operand is not a plain matrix, which the skinny engines need."""
    rival: int = 0
    """Which of the `rivals` to take in place of the cost model's choice, counting from 1."""
    decoded: bool = False
    """Whether the right operand is computed as it is loaded. Nothing can then copy it unseen."""


class Shape(NamedTuple):
    """A GPU engine's block, and each SIMD group's (TILES) or thread's (REGISTERS) part of it."""

    engine: int
    rows: int
    columns: int
    depth: int
    part_rows: int
    part_columns: int
    resident: int = 1
    """How many threadgroups share a compute unit."""
    rate: float = 1
    """Roughly, multiply-adds a nanosecond on one compute unit of an H100."""
    stages: int = 0
    """How many pieces of the operands are copied in the background."""
    slices: int = 1
    """How many SIMD groups share a part, and so its depth."""

    @property
    def threads(self) -> int:
        parts = self.rows // self.part_rows * (self.columns // self.part_columns)
        return parts * self.slices * 32 if self.engine == TILES else parts

    def memory(self, problem: GemmProblem) -> int:
        if self.engine == EMULATED:
            return 20 * self.depth * (self.rows + self.columns)
        if self.engine == REGISTERS:
            return 2 * self.depth * (self.rows + self.columns + 8) * problem.sum_bytes
        size = problem.element_bytes
        piece = 0
        for outer, access in (self.rows, problem.left), (self.columns, problem.right):
            height, length = (outer, self.depth) if access.along_depth else (self.depth, outer)
            piece += height * (length * size + (0 if self.stages and length % 64 == 0 else 16))
        return max((self.stages or 2) * piece, 2 * self.threads * (self.part_columns + 8))

    def fits(self, device: Device, problem: GemmProblem) -> bool:
        """Its threads must cover whole rows of a piece."""
        whole = problem.left.along_depth or self.threads % (self.rows // problem.left.width) == 0
        return whole and self.memory(problem) <= device.limits.max_threadgroup_memory


class Tiling(NamedTuple):
    defines: dict[str, int]
    left: Access
    right: Access
    block: tuple[int, int]
    """The rows and columns that one threadgroup sums."""
    threads: int
    """For each block. With one, threads are independent and may be grouped in any way."""
    widest_store: int
    split_depth: int

    @property
    def threadgroup(self) -> int | None:
        if self.threads == 1:
            return None
        return 4 * self.threads if self.defines["ENGINE"] == DOTS else self.threads


STAGED_TILES = (
    Shape(TILES, 128, 256, 64, 64, 64, 1, 1450, stages=3),
    Shape(TILES, 96, 256, 64, 48, 64, 1, 1350, stages=3),
    Shape(TILES, 128, 128, 64, 64, 64, 2, 1135, stages=3),
    Shape(TILES, 96, 128, 64, 48, 64, 2, 1050, stages=3),
    Shape(TILES, 192, 64, 64, 48, 64, 2, 1000, stages=3),
    Shape(TILES, 128, 64, 64, 32, 32, 2, 900, stages=3),
    Shape(TILES, 64, 64, 64, 32, 32, 4, 700, stages=3),
    Shape(TILES, 32, 32, 256, 32, 32, 2, 400, stages=3, slices=4),
    Shape(TILES, 16, 32, 256, 16, 32, 2, 270, stages=3, slices=4),
    Shape(TILES, 64, 64, 32, 32, 32, 4, 650, stages=3),
)
HALF_TILES = (
    Shape(TILES, 128, 64, 32, 32, 32, 2, 640),
    Shape(TILES, 32, 64, 32, 32, 16, 4, 520),
    Shape(TILES, 32, 32, 64, 32, 32, 4, 450, slices=4),
    Shape(TILES, 16, 64, 64, 16, 16, 4, 350),
    Shape(TILES, 64, 64, 32, 32, 32, 4, 650),
)
DECODED_TILES = (
    Shape(TILES, 128, 128, 64, 64, 32, 1, 800),
    Shape(TILES, 128, 64, 32, 64, 32, 3, 650),
    Shape(TILES, 64, 64, 32, 32, 32, 4, 500),
    Shape(TILES, 32, 64, 128, 32, 32, 3, 560, slices=4),
    Shape(TILES, 32, 64, 64, 32, 16, 4, 300),
    Shape(TILES, 16, 64, 64, 16, 16, 4, 170),
)
FLOAT_TILES = (
    Shape(TILES, 32, 64, 16, 32, 16, 4, 100),
    Shape(TILES, 32, 32, 32, 16, 16, 4, 80),
    Shape(TILES, 16, 64, 32, 16, 16, 4, 70),
    Shape(TILES, 64, 64, 16, 32, 32, 4, 120),
)
WORD_REGISTERS = (
    Shape(REGISTERS, 128, 128, 8, 16, 8, 2, 175),
    Shape(REGISTERS, 128, 64, 16, 8, 8, 3, 163),
    Shape(REGISTERS, 32, 128, 16, 8, 4, 4, 135),
    Shape(REGISTERS, 32, 64, 32, 4, 4, 4, 105),
    Shape(REGISTERS, 16, 64, 32, 4, 4, 8, 95),
    Shape(REGISTERS, 64, 64, 16, 4, 4, 3, 123),
)
EMULATED_SUMS = (Shape(EMULATED, 64, 64, 8, 4, 4, 2, 10),)
WIDE_REGISTERS = (Shape(REGISTERS, 64, 64, 8, 4, 4, 2, 38),)

# In nanoseconds: the stall in a turn of the main loop when no other threadgroup fills it, a second
# dispatch, and a partial sum's trip through memory.
_STALL, _DISPATCH, _PARTIAL = 250, 2000, 0.003
_FIRST_COPY = 1500
"""Nanoseconds in which a block only waits, for its first piece and for its stores."""
_ENDS = 48
"""Starting and storing a block cost as much as this many more terms in its sums."""


def choose(device: Device, problem: GemmProblem) -> Tiling:
    rows, columns, depth, _, left, right = problem[:6]
    tiny = rows * columns <= 64 or rows * columns * depth <= 4096
    skinny = tiny or min(rows, columns) <= 4
    if "wide_vectors" in device.features and problem.float_sums and not (tiny or problem.gathered):
        along_depth = all(each.along_depth and each.width > 1 for each in (left, right))
        if along_depth and rows <= _FEW_ROWS and depth >= 64:
            return _dot_tiles(problem)
        skinny = rows == 1 or columns <= 4
    in_integers = "gpu" in device.features and problem.sum_bytes == 8
    if (skinny or (problem.software_sums and not in_integers)) and not problem.gathered:
        return _skinny(device, problem)
    if "gpu" not in device.features:
        return _panels(device, problem)
    return _threadgroups(device, problem)


def _skinny(device: Device, problem: GemmProblem) -> Tiling:
    rows, columns, depth, batches, left, right = problem[:6]
    gpu = "gpu" in device.features
    if right.along_depth and depth >= 32 and (not gpu or "simdgroup" in device.features):
        left = right = right if left == right else Access(True, 1)
        engine, threads, across, least = DOTS, 32 if gpu else 1, 1, 4096
    else:
        left, right = Access(True, 1), Access(False, 1 if right.along_depth else right.width)
        across = 64 if not gpu and problem.float_sums and columns >= 64 else right.width
        engine, threads, least = PLAIN, 1, 64 if gpu else 4096

    units = device.limits.compute_units or _UNKNOWN_UNITS
    busy = rows * divide_up(columns, across) * batches * threads
    splits = min(units * (1024 if gpu else 4) // busy, depth // least)
    if not gpu and engine == PLAIN and columns > 256 and depth > 256:
        splits = depth // 32  # A thread walks down columns: so few rows can all be prefetched.
    splits = min(max(splits, divide_up(depth, _LONGEST_SUM)), _MOST_SPLITS)
    defines = {"ENGINE": engine, "THREADS": threads, "COLUMNS": across}
    return Tiling(
        defines, left, right, (1, across), threads, across, round_up(divide_up(depth, splits), 8)
    )


def _dot_tiles(problem: GemmProblem) -> Tiling:
    high = 4 if problem.rows > 2 else problem.rows
    defines = {"ENGINE": DOT_TILES, "ROWS": high, "COLUMNS": 3 if high == 4 else 4}
    split_depth = round_up(divide_up(problem.depth, divide_up(problem.depth, _LONGEST_SUM)), 16)
    return Tiling(defines, problem.left, problem.right, (problem.rows, 48), 1, 1, split_depth)


def _panels(device: Device, problem: GemmProblem) -> Tiling:
    rows, columns, depth, batches, left, right = problem[:6]
    most_rows, most_columns = 528, 1024 // problem.sum_bytes
    cores = device.limits.compute_units or 1
    # Packing an element costs as much as this many multiply-adds.
    left_cost = 8 if left.width > 1 else 24
    right_cost = 8 if right.width > 1 and (problem.float_sums or not right.along_depth) else 24

    def sizes(extent: int, most: int, step: int) -> set[int]:
        fewest = divide_up(extent, most)
        return {round_up(divide_up(extent, n), step) for n in range(fewest, fewest + 2 * cores)}

    def cost(block: tuple[int, int]) -> tuple[int, tuple[int, int]]:
        high, wide = block
        turns = divide_up(divide_up(rows, high) * divide_up(columns, wide) * batches, cores)
        return turns * (high * wide + high * left_cost + wide * right_cost), block

    highs = sizes(rows, most_rows, 6 if left.along_depth else 24)
    block = min(((h, w) for h in highs for w in sizes(columns, most_columns, 32)), key=cost)
    busy = divide_up(rows, block[0]) * divide_up(columns, block[1]) * batches
    splits = max(min(cores // busy, depth // 4096), 1)
    defines = {"ENGINE": PANELS, "ROWS": most_rows, "COLUMNS": most_columns, "DEPTH": 256}
    return Tiling(defines, left, right, block, 1, CPU_RUN, round_up(divide_up(depth, splits), 256))


def _shapes(device: Device, problem: GemmProblem) -> tuple[Shape, ...]:
    if problem.software_sums and problem.sum_bytes == 8:
        return EMULATED_SUMS
    if problem.decoded:
        return DECODED_TILES
    if problem.float_sums and "simdgroup_matrix" in device.features:
        if problem.element_bytes == 2:
            in_runs = min(problem.left.width, problem.right.width) > 1
            return STAGED_TILES if in_runs and "tensor_cores" in device.features else HALF_TILES
        # Tensor cores would round float operands, so SIMD-group matrices do not use them.
        if "narrow_matrices" not in device.features:
            return FLOAT_TILES
    return WORD_REGISTERS if problem.sum_bytes == 4 else WIDE_REGISTERS


def rivals(device: Device, problem: GemmProblem) -> int:
    """How many other shapes are worth timing. All give the same bits."""
    small = math.prod(problem[:4]) < _LEAST_TUNED
    if small or choose(device, problem).defines["ENGINE"] < REGISTERS:
        return 0
    return len(_ranked(device, problem)[0]) - 1


def _threadgroups(device: Device, problem: GemmProblem) -> Tiling:
    shapes, split_depth = _ranked(device, problem)
    return in_blocks(problem, shapes[min(problem.rival, len(shapes) - 1)], split_depth)


def _ranked(device: Device, problem: GemmProblem) -> tuple[list[Shape], int]:
    """The best shape and split by the cost model, and then shapes that sum in the same order."""
    rows, columns, depth, batches, left, right = problem[:6]
    units = device.limits.compute_units or _UNKNOWN_UNITS
    shapes = _shapes(device, problem)
    if not problem.float_sums or min(left.width, right.width) == 1:
        shapes = shapes[-1:]  # Single elements take too many registers for the larger blocks.
    elif math.prod(problem[:4]) < _LEAST_FITTED and not problem.decoded:
        shapes = shapes[-1:]

    def time(choice: tuple[Shape, int]) -> float:
        shape, split_depth = choice
        splits = divide_up(depth, split_depth)
        groups = divide_up(rows, shape.rows) * divide_up(columns, shape.columns) * batches * splits
        each = divide_up(groups, units)
        turns = (split_depth + _ENDS) / shape.depth
        turn = shape.rows * shape.columns * shape.depth / shape.rate
        rounds = divide_up(each, shape.resident)
        adding = _DISPATCH + _PARTIAL * splits * batches * rows * columns if splits > 1 else 0
        alone = turns * (turn + _STALL) + (_FIRST_COPY if shape.stages else 0)
        return max(each * turns * turn, rounds * alone) + adding

    fitting = [s for s in shapes if s.fits(device, problem)]
    choices = ((s, round_up(divide_up(depth, n), s.depth)) for s in fitting for n in _SPLITS)
    best, split_depth = min(choices, key=time)
    whole = split_depth >= depth
    others = [
        s
        for s in fitting
        if s != best and s.slices == best.slices and (whole or split_depth % s.depth == 0)
    ]
    return [best, *sorted(others, key=lambda s: time((s, split_depth)))[:_MOST_RIVALS]], split_depth


def in_blocks(problem: GemmProblem, shape: Shape, split_depth: int) -> Tiling:
    defines = {
        "ENGINE": shape.engine,
        "ROWS": shape.rows,
        "COLUMNS": shape.columns,
        "DEPTH": shape.depth,
        "PART_ROWS": shape.part_rows,
        "PART_COLUMNS": shape.part_columns,
        "THREAD_BOUND": shape.threads,
        "STAGES": shape.stages,
        "SLICES": shape.slices,
    }
    return Tiling(defines, problem.left, problem.right, shape[1:3], shape.threads, 4, split_depth)
