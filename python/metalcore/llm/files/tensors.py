"""A tensor in a file, which is read only when it is needed, and others that are made from such."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from metalcore.llm.formats import FORMATS, Format

DTYPES = {
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
}


class FileTensor(NamedTuple):
    shape: tuple[int, ...]
    """In NumPy's order: rows first."""
    format: Format
    read_into: Callable[[NDArray[np.uint8]], None]
    """Fills an array of `nbytes`."""

    @classmethod
    def of(
        cls, shape: tuple[int, ...], format: Format, make: Callable[[], NDArray[Any]]
    ) -> FileTensor:
        """`make` gives the values, or the blocks, in any layout."""

        def read_into(out: NDArray[np.uint8]) -> None:
            values = make()
            out.view(values.dtype).reshape(values.shape)[...] = values

        return cls(shape, format, read_into)

    @property
    def nbytes(self) -> int:
        return self.format.nbytes(math.prod(self.shape))

    def read(self) -> NDArray[np.uint8]:
        data = np.empty(self.nbytes, np.uint8)
        self.read_into(data)
        return data

    def values(self) -> NDArray[Any]:
        """Of a dense tensor; of another, its bytes in rows."""
        data: NDArray[Any] = self.read().view(DTYPES.get(self.format.name, np.uint8))
        return data.reshape(self.shape if self.format.dense else (*self.shape[:-1], -1))

    def viewed(self, view: Callable[[NDArray[Any]], NDArray[Any]]) -> FileTensor:
        """`view` moves or picks elements, and if there are blocks, only whole rows."""
        shape = view(np.broadcast_to(np.False_, self.shape)).shape
        return FileTensor.of(shape, self.format, lambda: view(self.values()))

    def rows(self, first: int, end: int) -> FileTensor:
        return self.viewed(lambda values: values[first:end])

    def plus(self, number: float) -> FileTensor:
        return FileTensor.of(self.shape, FORMATS["F32"], lambda: self.values().astype("f") + number)


def joined(tensors: Sequence[FileTensor], axis: int) -> FileTensor:
    """Tensors of one format end to end, along any axis but the last."""
    first, *others = tensors
    if not others:
        return first
    shape = list(first.shape)
    shape[axis] = sum(tensor.shape[axis] for tensor in tensors)

    def read_into(out: NDArray[np.uint8]) -> None:
        lines, start = out.reshape(math.prod(shape[:axis]), -1), 0
        for tensor in tensors:
            part = lines[:, start : start + tensor.nbytes // len(lines)]
            if len(lines) == 1:
                tensor.read_into(part[0])
            else:
                part[...] = tensor.read().reshape(part.shape)
            start += part.shape[1]

    return FileTensor(tuple(shape), first.format, read_into)
