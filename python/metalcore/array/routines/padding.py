"""`pad` with all of NumPy's modes. Those that only move elements are one primitive, in `joining`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array import joining, reductions
from metalcore.array.core import Array
from metalcore.array.creation import asarray, linspace
from metalcore.array.manipulation import broadcast_to, moveaxis
from metalcore.array.routines.order import median
from metalcore.graph.layout import shape_of
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import PadMode

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": median,
}
_OPTIONS = {
    **dict.fromkeys([*get_args(PadMode), "empty"]),
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(["reflect", "symmetric"], "reflect_type"),
    "constant": "constant_values",
    "linear_ramp": "end_values",
}


def _border(mode: str, rows: Array, width: int, option: Any) -> Array:
    """What goes before the first axis."""
    if mode == "linear_ramp":
        return linspace(option or 0, rows[0], width, False, dtype=rows.dtype, device=rows.device)  # type: ignore[no-any-return]
    if mode in _STATISTICS:
        value = _STATISTICS[mode](rows[:option], 0)
        value = ew.round(value) if rows.dtype.kind in "iu" else value
        return broadcast_to(value.astype(rows.dtype), (width, *value.shape))
    skipped = int(mode == "reflect" and len(rows) > 1)
    if width > len(rows) - skipped:
        raise ValueError(f"pad: expected at most {len(rows) - skipped} to reflect, got {width}")
    return 2 * rows[0] - rows[skipped : skipped + width][::-1]


@memoized
def pad(x: Any, /, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    """`x` with a border, by one of NumPy's modes and with that mode's option."""
    if mode not in _OPTIONS:
        raise ValueError(f"pad: expected a mode among {list(_OPTIONS)}, got {mode!r}")
    option = options.pop(_OPTIONS[mode] or "", None)
    if options or (_OPTIONS[mode] == "reflect_type" and option not in (None, "even", "odd")):
        raise ValueError(f"pad: expected the options of mode {mode!r}, got {options or option}")
    if mode in ("constant", "empty"):
        return joining.pad(x, pad_width, constant_values=0 if option is None else option)
    if mode in get_args(PadMode) and not (isinstance(option, str) and option == "odd"):
        return joining.pad(x, pad_width, mode)
    array = asarray(x).copy()
    pairs = (np.broadcast_to(each, (array.ndim, 2)).tolist() for each in (pad_width, option))
    for axis, (widths, (first, last)) in enumerate(zip(*pairs, strict=True)):
        rows, (before, after) = moveaxis(array, axis, 0), shape_of("pad", widths)
        if not len(rows):
            raise ValueError(f"pad: expected elements to extend by {mode!r}, got {array.shape}")
        ends = _border(mode, rows, before, first), _border(mode, rows[::-1], after, last)[::-1]
        array = joining.concat([moveaxis(p, 0, axis) for p in (ends[0], rows, ends[1])], axis)
    return array
