"""A weight matrix on a device."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.formats import Format
from metalcore.llm.kernels.target import Target
from metalcore.runtime import Buffer, Kernel
from metalcore.runtime.grids import divide_up

MOST_WEIGHTS = 2**32 - 1
MOST_COLUMNS = 2**16


class Matrix(NamedTuple):
    data: Buffer
    format: Format
    rows: int
    columns: int
    repacked: bool = False
    """Whether the blocks are in planes, as shaders/llm/blocks.h describes, or as in a file."""

    def kernel(self, target: Target, shader: str, name: str, **defines: object) -> Kernel:
        """A kernel that reads this format and layout."""
        layout = {"FORMAT": self.format.name, "REPACKED": int(self.repacked)}
        return target.kernel(shader, name, **layout, **defines)


def check_size(operation: str, format: Format, rows: int, columns: int) -> None:
    if columns % format.size:
        raise ValueError(
            f"{operation}: expected rows of whole {format.name} blocks of {format.size} weights, "
            f"got {columns} columns"
        )
    if not 0 < columns <= MOST_COLUMNS or rows * columns > MOST_WEIGHTS:
        raise ValueError(
            f"{operation}: expected 1 to {MOST_COLUMNS} columns and fewer than 2^32 weights, "
            f"got {rows} x {columns}"
        )


def from_file(
    target: Target,
    read_into: Callable[[NDArray[np.uint8]], None],
    format: Format,
    rows: int,
    columns: int,
) -> Matrix:
    """Reads the blocks straight into the device's memory, if the host can reach it."""
    data = target.device.empty(format.nbytes(rows * columns), np.uint8, pooled=False)
    if data.storage == "shared":
        read_into(data.numpy())
    else:
        blocks = np.empty(data.nbytes, np.uint8)
        read_into(blocks)
        data.write(blocks)
    return Matrix(data.view(None), format, rows, columns)


def arranged(target: Target, matrix: Matrix) -> Matrix:
    """Repacks a matrix that starts on 16 bytes, on a device that wants it so."""
    format = matrix.format
    if not target.repacks or matrix.repacked:
        return matrix
    if len(format.fields) == 1:
        return matrix._replace(repacked=True)
    blocks = matrix.rows * matrix.columns // format.size
    plane = divide_up(blocks, 8) * 8
    data = target.device.empty(plane * format.block_bytes, pooled=False)
    repack = target.kernel("convert", "repack_field")
    offset = 0
    for size in format.fields:
        field = (offset // 2, size // 2, format.block_bytes // 2)
        repack(
            matrix.data, data.slice(offset * plane, size * plane), field, grid=blocks * size // 2
        )
        offset += size
    return matrix._replace(data=data, repacked=True)


def quantized(target: Target, matrix: Matrix, format: Format) -> Matrix:
    """A dense matrix rounded to Q4_0 or Q8_0, as in a file."""
    weights = matrix.rows * matrix.columns
    data = target.device.empty(format.nbytes(weights), pooled=False)
    bits = format.fields[1] // 4
    matrix.kernel(target, "convert", "quantize")(matrix.data, data, bits, grid=weights // 32)
    return Matrix(data, format, matrix.rows, matrix.columns)


def gather_rows(target: Target, matrix: Matrix, ids: Buffer, out: Buffer, count: int) -> None:
    gather = matrix.kernel(target, "convert", "gather_rows")
    gather(matrix.data, ids, out, matrix.rows, grid=(matrix.columns, count))
