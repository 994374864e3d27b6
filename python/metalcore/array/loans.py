"""The bytes of a cell that a NumPy view can reach. See cpp/graph/loans.h."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Scatter, Update

_SMALL = 1 << 14
_LINE = 64
_MOST_WORK = 1 << 10


class Runs(NamedTuple):
    """So many runs of `length` bytes, `pitch` apart."""

    start: int
    length: int
    pitch: int
    runs: int

    def is_written_by(self, write: Update | Scatter, dtype: DType) -> bool:
        return isinstance(write, Scatter) or _overlap(self, write.region, dtype.itemsize)


def runs_of(view: Layout, width: int, cell_bytes: int) -> Runs | None:
    """Runs that cover a view, if comparing them costs little beside an operation on the cell."""
    low, high = view.span()
    moving = [(abs(s), n) for n, s in zip(view.shape, view.strides, strict=True) if n > 1]
    pitch, count = max(moving, default=(0, 1))
    length = high - low - pitch * (count - 1)
    if not view.size or (pitch - length) * width < _LINE:
        length, count = high - low, 1
    if count * (length * width + _LINE) > max(_SMALL, cell_bytes // 8):
        return None
    return Runs(low * width, length * width, pitch * width, count)


@lru_cache(1 << 10)
def _overlap(runs: Runs, region: Layout, width: int) -> bool:
    # NumPy solves for a common address, and reads nothing.
    origin = np.empty(1, np.uint8)

    def placed(start: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        return as_strided(origin, (2, *shape), (start, *strides), writeable=False)[1]

    lent = placed(runs.start, (runs.runs, runs.length), (runs.pitch, 1))
    strides = (*(stride * width for stride in region.strides), 1)
    try:
        written = placed(region.offset * width, (*region.shape, width), strides)
        return bool(np.shares_memory(lent, written, max_work=_MOST_WORK))  # type: ignore[arg-type,unused-ignore]
    except (np.exceptions.TooHardError, ValueError):
        return True
