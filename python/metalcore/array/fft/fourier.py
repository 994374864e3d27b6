"""The primitive under every transform."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from metalcore.array.fft.plans import Transform, execute
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, dense
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.runtime import Device

Kind = Literal["complex", "from real", "to real"]


def _one_stride(shape: Sequence[int], strides: Sequence[int], otherwise: int) -> int | None:
    """The step that walks these axes as one, if there is such a step."""
    step, reach = otherwise, None
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if size > 1:
            if reach is None:
                step = stride
            elif stride != reach:
                return None
            reach = stride * size
    return step


def strides_around(x: Layout, axis: int) -> tuple[int, int, int] | None:
    """Those of `x` as [outer, its axis, inner], if it can be seen so."""
    inner = math.prod(x.shape[axis + 1 :])
    if x.contiguous:
        return x.shape[axis] * inner, inner, 1
    before = _one_stride(x.shape[:axis], x.strides[:axis], x.shape[axis] * inner)
    after = _one_stride(x.shape[axis + 1 :], x.strides[axis + 1 :], 1)
    return None if before is None or after is None else (before, x.strides[axis], after)


@dataclass(frozen=True, slots=True)
class Fourier(LibraryPrimitive):
    """The transform along each of `axes` in turn, which is first cut or padded to its length.

    "from real" keeps `n // 2 + 1` terms along the first of the axes, and "to real" takes that many
    along the last. The input has `strides_around` the first.
    """

    dtype: DType
    """Of the input, which may be real for "complex" too."""
    axes: Shape
    lengths: Shape
    kind: Kind
    inverse: bool
    norm: Literal["backward", "ortho", "forward"]
    name: ClassVar[str] = "fft"
    strided: ClassVar[bool] = True

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        (x,) = inputs
        offset, route = x.offset, list[Transform]()
        divided = self.inverse != (self.norm == "forward")
        for at, (axis, n) in enumerate(zip(self.axes, self.lengths, strict=True)):
            kind: Kind = "from real" if not at and self.dtype.kind != "c" else "complex"
            if self.kind == "to real" and at == len(self.axes) - 1:
                kind = "to real"
            kept = n // 2 + 1 if self.kind == "from real" and not at else n
            before, after, strides = x.shape[:axis], x.shape[axis + 1 :], strides_around(x, axis)
            assert strides is not None
            route.append(
                Transform(
                    dtypes.real_part(self.dtype) is dtypes.float64,
                    n,
                    math.prod(before),
                    math.prod(after),
                    strides,
                    min(x.shape[axis], n),
                    kept,
                    kind,
                    self.inverse,
                    n**-0.5 if self.norm == "ortho" else 1 / n if divided else 1.0,
                )
            )
            x = dense((*before, kept, *after))
        return lambda buffers, _: execute(device, route, buffers[0], offset, buffers[1])
