"""Arrays that are made from their own indices: ranges, grids and triangles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.conversion import operands
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import On, arange, asarray, empty, linspace, meshgrid, ones, tril
from metalcore.array.joining import concat, diag, stack
from metalcore.array.manipulation import at_least, broadcast_arrays, expand_dims, moveaxis
from metalcore.array.scan import nonzero
from metalcore.graph import dtypes
from metalcore.graph.layout import dense, shape_of


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: On = None,
) -> Array:
    """`base` to the powers of `linspace`."""
    if not isinstance(base, int | float):
        start, stop, base = broadcast_arrays(start, stop, base)
        base = expand_dims(base, axis)
    powers = ew.pow(base, linspace(start, stop, num, endpoint, axis=axis, device=device))
    return asarray(powers, dtype)


def geomspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: On = None,
) -> Array:
    """`num` numbers from `start` to `stop`, each a constant multiple of the one before."""
    given = operands("geomspace", start, stop)
    kind = dtypes.result_type(*given, dtypes.get_default_float(), dtypes.or_default(dtype))
    first, last = (asarray(end, kind, device=device) for end in broadcast_arrays(*given))
    if ((first == 0) | (last == 0)).any():
        raise ValueError(f"geomspace: expected ends other than 0, got {start} and {stop}")
    sign = ew.sign(first)
    result = sign * logspace(ew.log10(first / sign), ew.log10(last / sign), num, endpoint)
    if endpoint:
        result[-1:] = last
    result[:1] = first
    return asarray(moveaxis(result, 0, axis), dtype)


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False, *, device: On = None) -> Any:
    """For each axis of a shape, every element's index along it."""
    lines = [arange(size, dtype=dtype, device=device) for size in shape_of("indices", dimensions)]
    grids = meshgrid(*lines, indexing="ij", sparse=sparse)
    if sparse:
        return grids
    return stack(grids) if grids else empty(0, dtype, device=device)


def fromfunction(
    function: Callable[..., Any],
    shape: Any,
    *,
    dtype: Any = None,
    device: On = None,
    **options: Any,
) -> Any:
    """`function`, called once with the `indices` of `shape`, as floats by default."""
    return function(*indices(shape, dtypes.or_default(dtype), device=device), **options)


def _range(part: slice) -> Array:
    """An imaginary step is the number of points, ends included."""
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    counted = isinstance(step, complex)
    return linspace(start, part.stop, int(abs(step))) if counted else arange(start, part.stop, step)


class _Grid:
    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _range(key)
        lines = list(map(_range, key))
        kind = dtypes.result_type(*lines)
        grids = meshgrid(*(v.astype(kind) for v in lines), indexing="ij", sparse=self._sparse)
        return grids if self._sparse else stack(grids)


class _Joiner:
    """NumPy's directive is the axis, the least number of axes, and where a vector's own goes."""

    def __init__(self, name: str, *directive: int) -> None:
        self._name, self._directive = name, directive

    def __getitem__(self, key: Any) -> Array:
        items, directive = list(key) if isinstance(key, tuple) else [key], self._directive
        if items and isinstance(items[0], str):
            words = items.pop(0).split(",")
            if len(words) > 3 or not all(word.strip().lstrip("-").isdigit() for word in words):
                raise ValueError(
                    f"{self._name}: expected up to 3 integers, got {','.join(words)!r}"
                )
            directive = (*map(int, words), *directive[len(words) :])
        axis, least, own = directive
        items = [_range(item) if isinstance(item, slice) else item for item in items]
        arrays = operands(self._name, *items)
        pairs = zip(items, arrays, strict=True)
        kind = dtypes.result_type(*(i if type(i) in dtypes.PYTHON_NUMBERS else a for i, a in pairs))
        parts = []
        for array in arrays:
            part, added = at_least(array, least), least - array.ndim
            if array.ndim and added > 0:
                first = own + added + 1 if own < 0 else own
                part = moveaxis(part, range(added, least), range(first, first + array.ndim))
            parts.append(part)
        return concat(parts, axis, dtype=kind, casting="unsafe")


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner("r_", 0, 1, -1), _Joiner("c_", -1, 2, 0)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: On = None) -> Array:
    """A matrix with ones on and below diagonal `k`."""
    return tril(ones((N, N if M is None else M), dtype, device=device), k)


def diagflat(v: Any, k: int = 0) -> Array:
    """The matrix with the flattened `v` on diagonal `k`."""
    return diag(asarray(v).reshape(-1), k)


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, device: On = None
) -> tuple[Array, ...]:
    """The rows and columns on and below diagonal `k`."""
    return nonzero(tri(n, m, k, dtypes.bool, device=device))


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, device: On = None
) -> tuple[Array, ...]:
    """The rows and columns on and above diagonal `k`."""
    return nonzero(~tri(n, m, k - 1, dtypes.bool, device=device))


def _matrix(name: str, arr: Any) -> Array:
    if (x := asarray(arr)).ndim != 2:
        raise ValueError(f"{name}: expected a matrix, got shape {x.shape}")
    return x


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Array, ...]:
    """`tril_indices` for this matrix."""
    x = _matrix("tril_indices_from", arr)
    return tril_indices(x.shape[0], k, x.shape[1], device=x.device)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Array, ...]:
    """`triu_indices` for this matrix."""
    x = _matrix("triu_indices_from", arr)
    return triu_indices(x.shape[0], k, x.shape[1], device=x.device)


def diag_indices(n: int, ndim: int = 2, *, device: On = None) -> tuple[Array, ...]:
    """The indices of the main diagonal."""
    return (arange(n, device=device),) * ndim


def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    """`diag_indices` for this array."""
    if (x := asarray(arr)).ndim < 2 or len(set(x.shape)) > 1:
        raise ValueError(f"diag_indices_from: expected 2 or more axes of one size, got {x.shape}")
    return diag_indices(len(x), x.ndim, device=x.device)


def mask_indices(
    n: int, mask_func: Callable[..., Any], k: int = 0, *, device: On = None
) -> tuple[Array, ...]:
    """The indices that a function such as `triu` keeps of a square matrix."""
    return nonzero(mask_func(ones((n, n), dtypes.int64, device=device), k))


def confined(name: str, places: Array, extent: int, mode: str) -> Array:
    """Integers from 0 below `extent`, by NumPy's `mode`. With "raise" it waits."""
    places = places.astype(dtypes.int64, copy=False, casting="same_kind")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: expected mode 'raise', 'wrap' or 'clip', got {mode!r}")
    if mode == "raise" and ((places < 0) | (places >= extent)).any():
        raise ValueError(f"{name}: expected places from 0 to below {extent}, got others")
    return places % extent if mode == "wrap" else ew.clip(places, 0, extent - 1)


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    """The places in the flattened array of these indices."""
    name = "ravel_multi_index"
    shape, parts = shape_of(name, dims), operands(name, *multi_index)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not 0 < len(shape) == len(parts) == len(modes) or not math.prod(shape):
        raise ValueError(f"{name}: expected an index for each axis of {shape}, got {len(parts)}")
    if order not in ("C", "F"):
        raise ValueError(f"{name}: expected order 'C' or 'F', got {order!r}")
    strides = dense(shape).strides if order == "C" else dense(shape[::-1]).strides[::-1]
    axes = zip(parts, shape, modes, strides, strict=True)
    total: Any = sum(confined(name, part, n, how) * step for part, n, how, step in axes)
    return as_scalar(total)
