"""The host's side of shaders/attention/backward.metal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from metalcore.array.kernels import raw
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, dense, layout_of, picked
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.nn.attention import DenseAttention
from metalcore.runtime import Buffer, Device
from metalcore.runtime.grids import divide_up, round_up
from metalcore.runtime.structs import ShaderStruct

_SHADER = "attention/backward.metal"
_BACKWARD = ShaderStruct(_SHADER, "Backward")
_LONGEST_ROW = 256
"""In bytes. Four stages of 16 longer rows would not fit in 32 kB."""


class BlockShape(NamedTuple):
    """The shader's macros."""

    STEP: int
    SIMDGROUPS: int
    PARTS: int

    @property
    def owned(self) -> int:
        return 16 * self.SIMDGROUPS * self.PARTS


def _head(depth: int) -> int:
    return max(1 << (depth - 1).bit_length(), 32)


def serves(device: Device, dtype: DType, depth: int) -> bool:
    """A CPU is quicker with ordinary products."""
    able = {"gpu", "simdgroup_matrix"} <= device.features
    return able and _head(depth) * dtype.itemsize <= _LONGEST_ROW


def _block(dtype: DType, head: int) -> BlockShape:
    return BlockShape(32 if head * dtype.itemsize <= 128 else 16, 4, 1)


@dataclass(frozen=True, slots=True)
class AttentionBackward(LibraryPrimitive):
    """The cotangents of q, k and v, flat and one after another, as `places` says.

    The inputs are q, k, v, the result and its cotangent, with the axes of q, and then the other
    inputs of `forward`.
    """

    forward: DenseAttention
    name: ClassVar[str] = "attention_backward"
    strided: ClassVar[bool] = True

    def places(self, shapes: Sequence[Shape]) -> list[Layout]:
        """From the shapes of q, k and v. Each has as many heads as q."""
        order = (0, 1, 3, 2, 4) if self.forward.interleaved else (0, 1, 2, 3, 4)
        found, offset = [], 0
        for shape in ((*shapes[0][:3], *each[3:]) for each in shapes):
            strides = picked(dense(tuple(shape[axis] for axis in order)), order).strides
            found.append(layout_of(shape, strides, offset))
            offset += math.prod(shape)
        return found

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        op, (q, k, v) = self.forward, inputs[:3]
        (outer, inner, heads, queries, depth), (keys, wide) = q.shape, v.shape[3:]
        masked, head = op.mask is not None, _head(max(depth, wide))
        mask = inputs[5] if masked else q
        block = _block(op.dtype, head)
        padded = round_up(queries, block.owned)
        rows = *inputs[:5], *self.places([x.shape for x in inputs[:3]]), mask
        names = "q", "k", "v", "out", "g", "of_q", "of_k", "of_v", "mask"
        how = _BACKWARD(
            **{name: (x.offset, *x.strides[:4]) for name, x in zip(names, rows, strict=True)},
            mask_column=mask.strides[4],
            heads=heads,
            queries=queries,
            padded_queries=padded,
            keys=keys,
            depth=depth,
            value_depth=wide,
            inner_batches=inner,
            key_group=heads // k.shape[2],
            value_group=heads // v.shape[2],
            causal=op.causal,
            mask_kind=1 + (dtypes.bool, op.dtype, dtypes.float32).index(op.mask) if masked else 0,
            dropped_below=int(op.dropout * 2**32),
            scale=op.scale,
            kept_scale=1 / (1 - op.dropout),
        )
        defines = {
            "ELEMENT": dtypes.MSL_TYPES[op.dtype],
            "HEAD": head,
            "EXTRAS": masked or bool(op.dropout),
        }
        work = 2 * outer * inner * heads * queries * keys * (depth + wide)
        passes = [
            (
                device.builtin(_SHADER, self.name, BY_KEYS=number, **block._asdict(), **defines),
                (divide_up(length, block.owned) * 32 * block.SIMDGROUPS, heads, outer * inner),
                32 * block.SIMDGROUPS,
            )
            for number, length in enumerate([queries, keys])
        ]

        def launch(buffers: Sequence[Buffer], _: bytearray) -> None:
            # The query stands in for what the kernel does not read.
            read = *buffers[:5], buffers[5 if masked else 0], buffers[-2 if op.dropout else 0]
            softmaxes = raw(device, 16 * outer * inner * heads * padded)
            for kernel, grid, group in passes:
                kernel(
                    *read,
                    softmaxes,
                    buffers[-1],
                    how,
                    grid=grid,
                    threadgroup=group,
                    estimated_work=work,
                )

        return launch
