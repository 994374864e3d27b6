"""The product on the engines of shaders/gemm, which take a block of the result at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from metalcore.array.linalg import gemm, tiling
from metalcore.array.linalg.schedule import Destination, GemmSchedule, problem_of, results
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, Summing
from metalcore.llm.kernels.matrix import Coding
from metalcore.llm.kernels.routes import Grouping
from metalcore.runtime import Device
from metalcore.runtime.grids import divide_up, round_up


@dataclass(frozen=True, slots=True)
class BlockProduct(Summing):
    """The inputs are the matrix, x, and for experts the routes."""

    coding: Coding
    tokens: int
    """The rows of the result."""
    dtype: DType
    """Of x, to which the weights are rounded too."""
    name: ClassVar[str] = "weights_product"

    def column_axis(self, device: Device, inputs: Sequence[Layout]) -> int:
        return 1

    def launcher(self, device: Device, inputs: Sequence[Layout], epilogue: str = "") -> Launcher:
        coding, experts = self.coding, max(self.coding.experts, 1)
        numbers = gemm.numbers_of(device, self.dtype).unrounded
        runs = tiling.Access(True, 16 // numbers.element_bytes)
        sizes = divide_up(self.tokens, experts), coding.rows, coding.columns, experts
        problem = problem_of(numbers, sizes, runs, runs, gathered=True)._replace(decoded=True)
        tiles, grouping = tiling.choose(device, problem), None
        if coding.experts:
            grouping = Grouping(device, self.tokens, experts, tiles.block[0])
            problem = problem._replace(rows=grouping.tiles * tiles.block[0], batches=1)
            tiles = tiles._replace(split_depth=round_up(coding.columns, tiles.defines["DEPTH"]))
        defines: dict[str, Any] = {**tiles.defines, **coding.defines, "ROUTED": int(bool(grouping))}
        run = GemmSchedule(
            *(device, "llm/matmul.metal", "matmul", numbers, problem, ()),
            Destination(0, coding.rows, 1),
            epilogue,
            tiles=tiles._replace(defines=defines),
        )
        if grouping is None:
            return lambda buffers, numbers: run(buffers[:2], results(buffers[2:], numbers))
        vectors = inputs[1].size // coding.columns
        routing = experts, self.tokens // vectors, vectors
        return lambda buffers, numbers: run(
            (*buffers[:2], grouping(buffers[2]), routing), results(buffers[3:], numbers)
        )
