"""The embedding layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.linalg.norms import vector_norm
from metalcore.graph import dtypes
from metalcore.nn.arguments import floats, operands
from metalcore.transforms.derivatives import stop_gradient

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


def _renormalize(table: Any, indices: Any, max_norm: float, norm_type: float) -> None:
    """A derivative takes it for a change made beforehand, as PyTorch's does."""
    if not isinstance(table, Array):
        raise TypeError(
            f"embedding: expected an Array for weight with max_norm, got {type(table).__name__}"
        )
    rows = _rows(table, indices)
    wide = stop_gradient(rows).astype(dtypes.float32)
    norms = vector_norm(wide, axis=-1, keepdims=True, ord=norm_type)
    scaled = wide * (max_norm / (norms + 1e-7)) + (rows - wide)
    table[indices] = ew.where(norms > max_norm, scaled, rows)


def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
) -> Array:
    """The rows of `weight` that `input` names.

    With `max_norm`, those rows are first scaled down to that norm, in `weight` itself.
    The row at `padding_idx` gets no gradient.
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
    if max_norm is not None:
        _renormalize(weight, indices, max_norm, norm_type)
    rows = _rows(table, indices)
    if padding_idx is None:
        return rows
    return ew.where((indices == padding_idx % len(table))[..., None], stop_gradient(rows), rows)
