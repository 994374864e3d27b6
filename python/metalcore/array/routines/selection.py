"""Choosing among values by masks and indices, and writing through them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from metalcore.array import conversion
from metalcore.array import elementwise as ew
from metalcore.array.conversion import operands
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import arange, asarray, zeros_like
from metalcore.array.indexing import take
from metalcore.array.outputs import deliver
from metalcore.array.routines.editing import resize
from metalcore.array.routines.grids import confined
from metalcore.array.scan import cumsum, flatnonzero
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of
from metalcore.graph.memo import memoized


def _alike(name: str, values: Sequence[Any], beside: Array) -> list[Array]:
    """In one dtype, to which Python's numbers adapt."""
    _, *arrays = operands(name, beside, *values)
    pairs = zip(values, arrays, strict=True)
    kind = dtypes.result_type(*(v if type(v) in dtypes.PYTHON_NUMBERS else a for v, a in pairs))
    return [array.astype(kind, copy=False) for array in arrays]


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    """The choice of the first condition that holds, or `default`."""
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(
            f"select: expected as many choices as conditions, at least one, got {len(choicelist)} "
            f"and {len(condlist)}"
        )
    masks = operands("select", *condlist)
    if kinds := {str(mask.dtype) for mask in masks} - {"bool"}:
        raise TypeError(f"select: expected bool conditions, got {sorted(kinds)}")
    *choices, result = _alike("select", [*choicelist, default], masks[0])
    for mask, choice in zip(masks[::-1], choices[::-1], strict=True):
        result = ew.where(mask, choice, result)
    return result


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Array:
    """For each index in `a`, the matching element of that choice."""
    if not len(choices := list(choices)):
        raise ValueError("choose: expected at least one choice, got none")
    places = confined("choose", conversion.operand("choose", a, *choices), len(choices), mode)
    options = _alike("choose", choices, places)
    result = select([places == n for n in range(len(options))], options, options[0])
    return deliver("choose", as_scalar(result), out)


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Array:
    """Each function, or constant, where its condition holds. One more is for the rest."""
    array = asarray(x)
    masks = asarray(condlist, dtypes.bool, device=array.device)
    conditions = list(masks[None] if masks.ndim == array.ndim else masks)
    if len(funclist) == len(conditions) + 1:
        conditions.append(~asarray(conditions).any(0))
    if len(funclist) != len(conditions):
        raise ValueError(
            f"piecewise: expected {len(conditions)} functions, or one more, got {len(funclist)}"
        )
    result = zeros_like(array)
    for mask, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := array[mask]).size:
            result[mask] = piece(chosen, *args, **options)
    return result


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Array:
    """The slices along an axis for which `condition` holds."""
    mask, x = operands("compress", condition, a)
    if mask.ndim != 1:
        raise ValueError(f"compress: expected a vector as the condition, got shape {mask.shape}")
    return deliver("compress", take(x, flatnonzero(mask), axis), out)


def extract(condition: Any, arr: Any) -> Array:
    """The elements for which `condition` holds."""
    mask, x = operands("extract", condition, arr)
    return take(x, flatnonzero(mask))


def _target(name: str, x: Any) -> Array:
    if not isinstance(x, Array):
        raise TypeError(f"{name}: expected a metalcore array to write, got {type(x).__name__}")
    return x


def _values(values: Any, x: Array) -> Array:
    conversion.device_of("assignment", (x, values))
    return asarray(values, x.dtype, device=x.device).reshape(-1)


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """Writes `v`, repeated as needed, at these places of the flattened array."""
    x = _target("put", a)
    places, values = conversion.operand("put", ind, x).reshape(-1), _values(v, x)
    if places.size and values.size:
        places = places if mode == "raise" else confined("put", places, x.size, mode)
        x.flat[places.astype(dtypes.int64, casting="same_kind")] = resize(values, places.size)


def _mask(name: str, mask: Any, x: Array) -> Array:
    given = asarray(mask, dtypes.bool, device=x.device)
    if given.size != x.size:
        raise ValueError(f"{name}: expected a mask of {x.size} elements, got {given.size}")
    return given.reshape(x.shape)


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    """Where `mask` holds, writes the element at the same place of `values`, repeated."""
    x = _target("putmask", a)
    chosen, given = _mask("putmask", mask, x), _values(values, x)
    if given.size:
        x[...] = ew.where(chosen, resize(given, x.shape), x)


def place(arr: Any, mask: Any, vals: Any) -> None:
    """Where `mask` holds, writes `vals` one after another, repeated."""
    x = _target("place", arr)
    chosen, values = _mask("place", mask, x), _values(vals, x)
    if values.size:
        x[...] = ew.where(chosen, values[(cumsum(chosen) - 1) % values.size].reshape(x.shape), x)
    elif chosen.any():
        raise ValueError("place: expected values to write, got none")


@memoized
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """Writes where `take_along_axis` reads."""
    x = _target("put_along_axis", arr)
    places = conversion.operand("put_along_axis", indices, x)
    if places.ndim != (1 if axis is None else x.ndim):
        raise ValueError(f"put_along_axis: expected indices for {x.shape}, got {places.shape}")
    if places.dtype.kind not in "iu":
        raise IndexError(f"put_along_axis: expected integer indices, got {places.dtype}")
    if axis is None:
        x.flat[places] = values
        return
    key = [arange(n, device=x.device)[:, *[None] * (x.ndim - a - 1)] for a, n in enumerate(x.shape)]
    key[axis_of("put_along_axis", axis, x.ndim)] = places
    x[tuple(key)] = values


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """Writes `val`, repeated, on the main diagonal; with `wrap`, again down a tall matrix."""
    x = _target("fill_diagonal", a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"fill_diagonal: expected a matrix, or axes of one size, got {x.shape}")
    key: tuple[Array, ...] = (arange(min(x.shape), device=x.device),) * x.ndim
    if wrap and x.ndim == 2 and x.size:
        places = arange(0, x.size, x.shape[1] + 1, device=x.device)
        key = divmod(places, x.shape[1])
    if (values := _values(val, x)).size:
        x[key] = resize(values, key[0].size)


def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """`dst[...] = src`, where `where` holds."""
    kind = dtypes.result_type(dst, src) if type(src) in dtypes.PYTHON_NUMBERS else None
    device = conversion.device_of("copyto", (dst, src, where))
    with conversion.meeting(dst):
        deliver("copyto", asarray(src, kind, device=device), dst, where, casting)
