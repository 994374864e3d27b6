"""NumPy's `out=`."""

from __future__ import annotations

from typing import Any

import numpy as np

from metalcore.array.core import Array, apply
from metalcore.array.writes import assign, require_writable
from metalcore.graph import dtypes
from metalcore.graph.layout import common_shape
from metalcore.graph.operations import OPERATIONS


def deliver(
    name: str, result: Array, out: Any, where: Any = True, casting: str = "same_kind"
) -> Array:
    """Stores `result` in `out`, an array of ours or NumPy's, if there is one."""
    if out is None:
        return result
    if not isinstance(out, Array | np.ndarray):
        raise TypeError(f"{name}: expected an array for out, got {type(out).__name__}")
    if isinstance(out, Array):
        require_writable(name, out)
    if common_shape(name, result.shape, out.shape) != out.shape:
        raise ValueError(f"{name}: expected an output of shape {result.shape}, got {out.shape}")
    if not dtypes.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"{name}: expected an output that holds {result.dtype}, got {out.dtype}")
    if isinstance(out, np.ndarray):
        np.copyto(out, result.read(), "unsafe", np.asarray(where))
    elif where is True:
        assign(out, result.astype(out.dtype, copy=False))
    else:
        assign(out, apply(OPERATIONS["where"], where, result.astype(out.dtype), out))
    return out  # type: ignore[return-value]
