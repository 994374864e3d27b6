"""The embedding layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.linalg.norms import vector_norm
from metalcore.graph import dtypes
from metalcore.nn.arguments import floats, operands

__all__ = ["embedding"]


def _rows(table: Array, indices: Any) -> Array:
    # Indexing counts a negative place from the end, so those are sent out of range.
    count = table.shape[0]
    wide = indices.astype(dtypes.int64)
    try:
        return table[(ew.where if isinstance(wide, Array) else np.where)(wide < 0, count, wide)]
    except IndexError:
        raise IndexError(
            f"embedding: expected indices from 0 to {count - 1} for weight {table.shape}, got "
            f"{int(indices.min())} to {int(indices.max())}"
        ) from None


def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
) -> Array:
    """The rows of `weight` that `input` names.

    With `max_norm`, those rows are first scaled down to that norm, in `weight` itself.
    `padding_idx` bears only on gradients, so it is checked and no more.
    """
    on_device = isinstance(input, Array) or not isinstance(input, np.ndarray | list | tuple | int)
    indices, table = (
        operands("embedding", input, weight) if on_device else (np.asarray(input), weight)
    )
    (table,) = floats("embedding", weight=table)
    if table.ndim != 2:
        raise ValueError(f"embedding: expected weight (rows, features), got {table.shape}")
    if indices.dtype.kind not in "iu" and indices.size:
        raise TypeError(f"embedding: expected integer indices, got {indices.dtype}")
    if padding_idx is not None and not -len(table) <= padding_idx < len(table):
        raise IndexError(
            f"embedding: expected a padding_idx within weight {table.shape}, got {padding_idx}"
        )
    rows = _rows(table, indices)
    if max_norm is None:
        return rows
    wide = rows.astype(dtypes.float32)
    norms = vector_norm(wide, axis=-1, keepdims=True, ord=norm_type)
    rows = ew.where(norms > max_norm, wide * (max_norm / (norms + 1e-7)), wide).astype(table.dtype)
    if not isinstance(weight, Array):
        raise TypeError(
            f"embedding: expected an Array for weight with max_norm, got {type(weight).__name__}"
        )
    weight[indices] = rows
    return rows
