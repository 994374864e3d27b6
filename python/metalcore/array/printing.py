"""Arrays as text, in NumPy's style. Only the elements that are shown leave the device."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.array.core import Array
from metalcore.graph import dtypes

_READ_WHOLE = 1 << 18


def _shown(x: Array) -> tuple[NDArray[Any], dict[str, Any]]:
    """An array that NumPy prints as it would all of `x`, and the options for that."""
    options = np.get_printoptions()
    edge = options["edgeitems"]
    long = [size > 2 * edge for size in x.shape]
    if x.size <= max(options["threshold"], _READ_WHOLE) or not edge or sum(long) > 6:
        host, given = x.read(), {}
    else:
        shape = [2 * edge + 1 if cut else size for cut, size in zip(long, x.shape, strict=True)]
        host, given = np.zeros(shape, x.dtype), {"threshold": 0}
        ends = [(slice(edge), slice(-edge, None)) if cut else (slice(None),) for cut in long]
        for corner in itertools.product(*ends):
            host[corner] = x[corner].read()
    return host.astype(np.float32) if x.dtype is dtypes.bfloat16 else host, given


def text_of(x: Array) -> str:
    host, options = _shown(x)
    return np.array2string(host, **options) if x.ndim else str(host)


def representation_of(x: Array) -> str:
    host, options = _shown(x)
    values = np.array2string(host, separator=", ", prefix="Array(", **options)
    hidden = (not x.size and x.ndim > 1) or x.size > np.get_printoptions()["threshold"]
    shape = f"shape={x.shape}, " if hidden else ""
    return f"Array({values}, {shape}dtype={x.dtype}, device='{x.device.driver}:{x.device.index}')"
