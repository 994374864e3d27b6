"""Sparse matrices over a field."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metalcore.runtime import Buffer, checks
from metalcore.zk.elements import LONGEST, allocate, expect, upload
from metalcore.zk.field import FieldArray
from metalcore.zk.launch import arithmetic_kernel, launch

__all__ = ["SparseMatrix"]

_LONGEST_SEGMENT = 64


def _indices(name: str, given: ArrayLike, count: int, bound: int) -> NDArray[np.uint32]:
    indices = np.asarray(given)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError(
            f"SparseMatrix: expected {name}s as a sequence of integers, "
            f"got {indices.dtype}{list(indices.shape)}"
        )
    if len(indices) != count:
        raise ValueError(
            f"SparseMatrix: expected a {name} for each of {count} values, got {len(indices)}"
        )
    for index in (indices.min(), indices.max()) if count else ():
        if not 0 <= index < bound:
            raise ValueError(
                f"SparseMatrix: expected {name}s from 0 to below {bound}, got {int(index)}"
            )
    return indices.astype(np.uint32, copy=False)


def _edges(lengths: NDArray[np.intp]) -> NDArray[np.uint32]:
    edges = np.zeros(len(lengths) + 1, np.uint32)
    np.cumsum(lengths, dtype=np.uint32, out=edges[1:])
    return edges


def _levels(lengths: NDArray[np.intp]) -> list[NDArray[np.uint32]]:
    """The edges of the segments that each pass sums. A long row takes several threads and passes."""
    levels = []
    while lengths.max(initial=0) > _LONGEST_SEGMENT:
        edges, lengths = _edges(lengths), -(-lengths // _LONGEST_SEGMENT)
        within = np.arange(lengths.sum()) - np.repeat(_edges(lengths)[:-1], lengths)
        starts = np.repeat(edges[:-1], lengths) + _LONGEST_SEGMENT * within
        levels.append(np.append(starts, edges[-1]).astype(np.uint32))
    return [*levels, _edges(lengths)]


class SparseMatrix:
    """A matrix that has `values[i]` at `rows[i]`, `columns[i]`. Values at one place add up.

    `matrix @ vector` takes and gives arrays of the values' field, on their device.
    """

    def __init__(
        self, values: FieldArray, rows: ArrayLike, columns: ArrayLike, shape: tuple[int, int]
    ) -> None:
        if not isinstance(values, FieldArray):
            raise TypeError(
                f"SparseMatrix: expected values in an array of a field, got {type(values).__name__}"
            )
        sizes = checks.counts("SparseMatrix", "shape", shape, 2)
        if len(sizes) != 2 or max(sizes) > LONGEST:
            raise ValueError(f"SparseMatrix: expected two sizes below 2**31, got {shape}")
        self.shape = sizes[0], sizes[1]
        row_of = _indices("row", rows, len(values), sizes[0])
        column_of = _indices("column", columns, len(values), sizes[1])
        if (row_of[1:] < row_of[:-1]).any():
            order = np.argsort(row_of, kind="stable")
            values, column_of = values.take(order), column_of[order]
        self._values, self._columns = values, upload(values.device, column_of)
        lengths = np.bincount(row_of, minlength=sizes[0])
        self._levels: list[Buffer] = [upload(values.device, edges) for edges in _levels(lengths)]

    def __matmul__(self, vector: FieldArray) -> FieldArray:
        field, device = self._values.kind, self._values.device
        expect("SparseMatrix @", vector, field, device, self.shape[1])
        if not len(self._values):
            return field.zeros(self.shape[0], device)
        kernel = arithmetic_kernel(
            device, "zk/sums.metal", "sum_segments", ZK_FIELD=field.shader_type
        )
        terms = self._values.buffer
        for level, edges in enumerate(self._levels):
            count = edges.nbytes // 4 - 1
            sums = allocate(device, count, field.itemsize)
            operands = edges, terms, self._columns, vector.buffer, sums
            launch(kernel, count, _LONGEST_SEGMENT, (level == 0,), *operands)
            terms = sums
        return FieldArray(field, terms)

    def __repr__(self) -> str:
        return f"<SparseMatrix of {self.shape[0]} by {self.shape[1]} with {self._values!r}>"
