"""The blocks into which shaders/llm/matmul.metal cuts a product."""

from typing import NamedTuple

from metalcore.llm.kernels.target import Target
from metalcore.runtime.grids import divide_up


class Tiling(NamedTuple):
    tokens: int
    rows: int
    depth: int
    part: tuple[int, int] | None = None
    """A SIMD group's tokens and rows; `None` where one thread takes the whole block."""

    @property
    def threads(self) -> int:
        return (
            1
            if self.part is None
            else 32 * self.tokens * self.rows // (self.part[0] * self.part[1])
        )

    @property
    def memory(self) -> int:
        """Of a threadgroup: two padded pieces of each operand, in float16."""
        return 4 * (self.tokens + self.rows) * (self.depth + 8)

    @property
    def defines(self) -> dict[str, object]:
        sizes = {"ROWS": self.tokens, "COLUMNS": self.rows, "DEPTH": self.depth}
        if self.part is None:
            return {"ENGINE": "GEMM_PANELS", "ELEMENT": "float", **sizes}
        sizes |= {"PART_ROWS": self.part[0], "PART_COLUMNS": self.part[1]}
        return {"ENGINE": "GEMM_TILES", "ELEMENT": "half", "THREAD_BOUND": self.threads, **sizes}

    def blocks(self, tokens: int, rows: int) -> int:
        return divide_up(tokens, self.tokens) * divide_up(rows, self.rows)


_PANELS = Tiling(264, 96, 256)
# Of each pair, the deeper needs more threadgroup memory than an Apple GPU has.
_TILES = (
    (Tiling(128, 128, 64, (64, 32)), Tiling(128, 64, 32, (64, 32))),
    (Tiling(64, 64, 64, (32, 32)), Tiling(64, 64, 32, (32, 32))),
    (Tiling(32, 32, 128, (16, 16)), Tiling(32, 32, 64, (16, 16))),
)


def tiling_for(target: Target, tokens: int, rows: int) -> Tiling:
    """On a GPU, the largest blocks that fit and still occupy it."""
    if not target.cooperative:
        return _PANELS
    room = target.device.limits.max_threadgroup_memory
    fitting = [next(t for t in pair if t.memory <= room) for pair in _TILES]
    for tiling in fitting:
        if tokens > tiling.tokens // 2 and tiling.blocks(tokens, rows) >= 0.9 * target.units:
            return tiling
    return fitting[-1]
