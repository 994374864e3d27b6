"""A weight matrix on a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore.array.core import Array
from metalcore.array.kernels import adopt
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.llm.formats import Format
from metalcore.llm.kernels.target import KernelTarget
from metalcore.runtime import Buffer, Device
from metalcore.runtime.grids import round_up

MOST_WEIGHTS = 2**32 - 1
MOST_COLUMNS = 2**16
_CONVERT = "llm/convert.metal"


class Coding(NamedTuple):
    """All that a kernel must know of a matrix."""

    format: Format
    rows: int
    columns: int
    experts: int = 0
    """If not 0, there are this many matrices, one after another."""
    repacked: bool = False
    """Whether the blocks are in planes, as shaders/llm/blocks.h describes, or as in a file."""

    @property
    def size(self) -> int:
        return max(self.experts, 1) * self.rows * self.columns

    @property
    def nbytes(self) -> int:
        return self.format.nbytes(self.size)

    @property
    def defines(self) -> dict[str, object]:
        return {"FORMAT": self.format.name, "REPACKED": int(self.repacked)}

    def check(self, operation: str) -> None:
        if self.columns % self.format.size:
            raise ValueError(
                f"{operation}: expected rows of whole {self.format.name} blocks of "
                f"{self.format.size} weights, got {self.columns} columns"
            )
        if not 0 < self.columns <= MOST_COLUMNS or self.size > MOST_WEIGHTS:
            raise ValueError(
                f"{operation}: expected 1 to {MOST_COLUMNS} columns and fewer than 2^32 weights, "
                f"got {max(self.experts, 1) * self.rows} x {self.columns}"
            )


class Matrix(NamedTuple):
    data: Array
    """Its bytes."""
    coding: Coding

    def take(self, ids: Array) -> Array:
        """Rows `ids`, which are 32-bit integers, in float32. An id with no row gives zeros."""
        shape = (*ids.shape, self.coding.columns)
        return Array._node(ids.device, Rows(self.coding), shape, dtypes.float32, self.data, ids)


@dataclass(frozen=True, slots=True)
class Rows(LibraryPrimitive):
    coding: Coding
    name: ClassVar[str] = "decode_rows"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        gather = device.builtin(_CONVERT, "gather_rows", **self.coding.defines)
        rows, grid = self.coding.rows, (self.coding.columns, inputs[1].size)
        return lambda buffers, _: gather(*buffers, rows, grid=grid)


@dataclass(frozen=True, slots=True)
class Quantize(LibraryPrimitive):
    """The bytes of a dense matrix, rounded to Q4_0 or Q8_0, as in a file."""

    coding: Coding
    format: Format
    name: ClassVar[str] = "quantize"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        quantize = device.builtin(_CONVERT, "quantize", **self.coding.defines)
        bits, blocks = self.format.fields[1] // 4, self.coding.size // self.format.size
        return lambda buffers, _: quantize(*buffers, bits, grid=blocks)


def read_blocks(data: Buffer, read_into: Callable[[NDArray[np.uint8]], None]) -> Buffer:
    """Straight into the device's memory, if the host can reach it."""
    if data.storage == "shared":
        read_into(data.view(np.uint8).numpy())
    else:
        blocks = np.empty(data.nbytes, np.uint8)
        read_into(blocks)
        data.write(blocks)
    return data


def _repacked(blocks: Buffer, coding: Coding) -> Buffer:
    format, device = coding.format, blocks.device
    count = coding.size // format.size
    plane = round_up(count, 16)
    data = device.empty(plane * format.block_bytes, pooled=False)
    repack, offset = device.builtin(_CONVERT, "repack_field"), 0
    for size in format.fields:
        field = offset, size, format.block_bytes
        repack(blocks, data.slice(offset * plane, size * plane), field, grid=(size, count))
        offset += size
    return data


def quantize_into(data: Buffer, blocks: Buffer, coding: Coding, format: Format) -> None:
    Quantize(coding, format).launcher(data.device, ())([blocks, data], bytearray())


def matrix_of(data: Buffer, coding: Coding) -> Matrix:
    """Takes over a file's blocks, and lays them out for the device."""
    if KernelTarget.of(data.device).gpu:
        data = _repacked(data, coding) if len(coding.format.fields) > 1 else data
        coding = coding._replace(repacked=True)
    return Matrix(adopt(data, dtypes.uint8, data.nbytes), coding)
