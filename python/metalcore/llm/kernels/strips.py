"""The product whose kernels take a strip of rows at a time: those of shaders/llm/product.h."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from metalcore.array.kernels import raw
from metalcore.array.linalg.schedule import results, storing
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, Summing
from metalcore.llm.kernels.matrix import Coding
from metalcore.llm.kernels.routes import Grouping
from metalcore.llm.kernels.target import KernelTarget
from metalcore.runtime import Buffer, Device
from metalcore.runtime.grids import divide_up

_NORM, _GATE, _AHEAD = 1, 2, 256
_GPU, _SERIAL = "llm/matvec.metal", "llm/serial_products.metal"

# For the GPU's mat-vec: the rows of a threadgroup and the weights of a thread, which together fill
# about as many registers in every format.
STRIPS = {
    **dict.fromkeys(["Q2_K", "Q3_K", "Q6_K"], (4, 32)),
    **dict.fromkeys(["F32", "F16", "BF16"], (4, 8)),
}
_OTHER_STRIPS = (8, 16)
_FILL = 16
"""SIMD groups for each compute unit."""
_MOST_AHEAD = 4 << 20
"""Bytes of the next matrix that a product fetches."""

_TILE = 16
"""The tokens that a CPU's integer product takes at once."""
_ROUNDED_BYTES = 80
"""For 32 inputs."""


def on_integers(target: KernelTarget, coding: Coding) -> bool:
    return target.integer_dots and not coding.format.dense


def in_threadgroups(target: KernelTarget, coding: Coding) -> bool:
    return target.cooperative and coding.columns % 8 == 0


@dataclass(frozen=True, slots=True)
class StripProduct(Summing):
    """The inputs are the matrix, the one that it gates, the routes, x, the norm's weights, and the
    matrix that will be needed next. The first stands in for any that there is not."""

    coding: Coding
    tokens: int
    """The rows of the result."""
    gated: bool
    eps: float | None
    """Of an RMS norm that comes first. Only the GPU's and the integer kernels do one."""
    many: bool
    fetches: bool
    name: ClassVar[str] = "weights_product"

    def column_axis(self, device: Device, inputs: Sequence[Layout]) -> int:
        return 1

    def _strips(self, rows: int) -> int:
        return divide_up(self.coding.rows, rows // 2 if self.gated else rows)

    def _threadgroups(self, target: KernelTarget) -> tuple[dict[str, object], dict[str, Any]]:
        rows, piece = STRIPS.get(self.coding.format.name, _OTHER_STRIPS)
        batch = 1 if self.coding.experts else self.tokens if self.tokens <= 2 else 4
        groups = self._strips(rows), divide_up(self.tokens, batch)
        # Few threads to a row spend the least on adding up, as long as they fill the device.
        filling = min(max(_FILL * target.units // (groups[0] * groups[1]), 2), 8)
        simdgroups = min(filling, divide_up(self.coding.columns, 32 * piece))
        defines: dict[str, object] = {"ROWS": rows, "BATCH": batch, "PIECE": piece}
        return defines, {"groups": groups, "threadgroup": 32 * simdgroups}

    def launcher(self, device: Device, inputs: Sequence[Layout], epilogue: str = "") -> Launcher:
        coding, target, tokens = self.coding, KernelTarget.of(device), self.tokens
        vectors = inputs[3].size // coding.columns
        steps = _NORM * (self.eps is not None) | _GATE * self.gated
        defines, grouping = coding.defines, None
        shader, name = _SERIAL, "serial_matvec"
        shape: dict[str, Any] = {"grid": (tokens, self._strips(4))}
        rounds = on_integers(target, coding)
        if in_threadgroups(target, coding):
            sizes, shape = self._threadgroups(target)
            shader, name, defines = _GPU, "matvec", defines | sizes
            steps |= _AHEAD * self.fetches * (min(inputs[5].size, _MOST_AHEAD) >> 10)
        elif rounds and self.many:
            name, shape = "integer_matmul", {"grid": (self._strips(12), coding.experts or 1)}
            if coding.experts:
                grouping = Grouping(device, tokens, coding.experts, _TILE)
                tokens = grouping.tiles * _TILE
        elif rounds:
            name = "integer_matvec"
        kernel = storing(device, epilogue, shader, name, **defines)
        share, eps = self.tokens // vectors, self.eps or 0.0
        sizes_ = (coding.rows, coding.experts, share), coding.columns, tokens, coding.rows
        rounding = device.builtin(_SERIAL, "round_inputs") if rounds else None
        lanes, tiles = (_TILE, divide_up(tokens, _TILE)) if self.many else (1, vectors)
        rounded_bytes = _ROUNDED_BYTES * (coding.columns // 32) * lanes * tiles
        options = coding.columns, vectors, share if grouping else 0, lanes, steps, eps

        def launch(buffers: Sequence[Buffer], numbers: bytearray) -> None:
            first, second, routes, x, norm, ahead, *out = buffers
            routes = grouping(routes) if grouping else routes
            if rounding:
                floats, x = x, raw(device, rounded_bytes)
                rounding(floats, norm, routes, x, *options, grid=tiles)
            out_ = results(out, numbers)
            kernel(first, second, routes, x, norm, ahead, *out_, *sizes_, steps, eps, **shape)

        return launch
