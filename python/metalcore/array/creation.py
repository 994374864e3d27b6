"""Making arrays. With no dtype given, floats are the default float and integers int64."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore import _core, runtime
from metalcore.array import conversion, nodes
from metalcore.array.conversion import asarray as asarray
from metalcore.array.core import Array, apply, as_scalar, is_scalar
from metalcore.array.exchange import imported
from metalcore.array.writes import fitted
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType, kind_of
from metalcore.graph.layout import Shape, axis_of, broadcast, dense, shape_of
from metalcore.graph.memo import memoized
from metalcore.graph.operations import OPERATIONS
from metalcore.graph.primitives import CONVERT, EMPTY, IOTA
from metalcore.runtime import Device

On = Device | str | None
_CHECKED_BYTES = 1 << 20


asanyarray = asarray


def from_dlpack(x: Any, /, *, device: On = None, copy: bool | None = None) -> Array:
    """An array in the memory of another library's, where the device can reach it, else a copy.

    With no `device`, a GPU's tensor stays on it, and the host's goes to the default device.
    """
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    return imported(x, device, copy)


def asnumpy(x: Any, /) -> NDArray[Any]:
    """An array's elements as a NumPy array of your own. Host data passes through."""
    return x.read() if isinstance(x, Array) else np.asarray(x)


@memoized
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: On = None) -> Array:
    """`x` converted to `dtype`."""
    result = asarray(x, dtypes.canonical(dtype), device=device, copy=copy or None)
    return as_scalar(result) if is_scalar(x) else result


def copy(x: Any, /, order: str = "C") -> Array:
    """A copy, in C order or "F"."""
    return asarray(x, copy=True)._in_order("copy", order)


def ascontiguousarray(x: Any, /, dtype: Any = None) -> Array:
    """`x` if it is in C order with no gaps, else a copy that is."""
    array = asarray(x, dtype)
    return array if array.contiguous else array.copy()


def empty(shape: Any, dtype: Any = None, *, device: On = None) -> Array:
    """An array whose elements are yet to be set."""
    on, kind = runtime.device(device), dtypes.or_default(dtype)
    return Array._node(on, EMPTY, _allowed("empty", shape, kind, on), kind)


def _allowed(name: str, shape: Any, dtype: DType, device: Device) -> Shape:
    """A new array gets its memory when it is first needed, but one that does not fit is refused."""
    sizes = shape_of(name, shape)
    if (nbytes := dense(sizes).size * dtype.itemsize) >= _CHECKED_BYTES:
        device.empty(nbytes)
    return sizes


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: On = None) -> Array:
    """An array with `fill_value` everywhere."""
    if type(fill_value) not in dtypes.NUMBERS:
        fill_value = asarray(fill_value, dtype, device=device)
        device = fill_value.device
    if dtype is None:
        dtype = dtypes.result_type(fill_value)
    on, kind = runtime.device(device), dtypes.canonical(dtype)
    sizes = _allowed("full", shape, kind, on)
    if isinstance(fill_value, Array):
        return Array._node(on, CONVERT, sizes, kind, fitted("full", fill_value, dense(sizes)))
    return Array._node(on, CONVERT, sizes, kind, nodes.number(fill_value, kind))


def zeros(shape: Any, dtype: Any = None, *, device: On = None) -> Array:
    """An array of zeros."""
    return full(shape_of("zeros", shape), 0, dtypes.or_default(dtype), device=device)


def ones(shape: Any, dtype: Any = None, *, device: On = None) -> Array:
    """An array of ones."""
    return full(shape_of("ones", shape), 1, dtypes.or_default(dtype), device=device)


def _like(x: Any, dtype: Any, device: On, shape: Any) -> dict[str, Any]:
    model = x if isinstance(x, Array | np.ndarray) else asarray(x, device=device)
    return {
        "shape": model.shape if shape is None else shape,
        "dtype": model.dtype if dtype is None else dtype,
        "device": model.device if device is None and isinstance(model, Array) else device,
    }


@memoized
def empty_like(x: Any, /, dtype: Any = None, *, device: On = None, shape: Any = None) -> Array:
    """`empty`, with the shape, dtype and device of `x` unless they are given."""
    return empty(**_like(x, dtype, device, shape))


@memoized
def zeros_like(x: Any, /, dtype: Any = None, *, device: On = None, shape: Any = None) -> Array:
    """`zeros`, with the shape, dtype and device of `x` unless they are given."""
    return zeros(**_like(x, dtype, device, shape))


@memoized
def ones_like(x: Any, /, dtype: Any = None, *, device: On = None, shape: Any = None) -> Array:
    """`ones`, with the shape, dtype and device of `x` unless they are given."""
    return ones(**_like(x, dtype, device, shape))


def full_like(
    x: Any, /, fill_value: Any, dtype: Any = None, *, device: On = None, shape: Any = None
) -> Array:
    """`full`, with the shape, dtype and device of `x` unless they are given."""
    return full(fill_value=fill_value, **_like(x, dtype, device, shape))


def _counting(count: int, device: On) -> Array:
    """The integers below `count`."""
    return Array._node(runtime.device(device), IOTA, (count,), dtypes.int64)


def _made(x: Array) -> Array:
    """Left pending, a new array would give each expression that uses it a kernel of its own."""
    if not _core.is_tracing():
        _core.evaluate(x)
    return x


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Array | np.generic | np.ndarray) else value


def arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: On = None
) -> Array:
    """The numbers from `start` up to `stop`, or from 0 up to `start`, `step` apart."""
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    given = dtypes.result_type(start, stop, step)
    natural = dtypes.int64 if given.kind in "biu" else dtypes.get_default_float()
    kind = dtypes.result_type(given, natural) if dtype is None else dtypes.canonical(dtype)
    start, stop, step = map(_number, (start, stop, step))
    if step == 0 or math.isnan(step) or not all(map(math.isfinite, (start, stop))):
        raise ValueError(
            f"arange: expected finite bounds and a step, got {start}, {stop} and {step}"
        )
    exact = all(isinstance(each, int) for each in (start, stop, step))
    count = -((start - stop) // step) if exact else math.ceil((stop - start) / step)
    count = max(count, int(start < stop if step > 0 else start > stop))
    following = start + step if count > 1 else start
    places = _counting(count, device)
    if kind_of(kind) in "biu":
        first, second = int(start), int(following)
        origin, stride = ((n + 2**63) % 2**64 - 2**63 for n in (first, second - first))
        _allowed("arange", count, kind, places.device)
        plain = (origin, stride) == (0, 1)
        return (places if plain else places * stride + origin).astype(kind, copy=False)
    # NumPy rounds the step to a dtype that is asked for, and its error then adds up.
    ends = dtypes.float64 if dtype is None else kind
    wide = dtypes.result_type(ends, dtypes.float32)
    with np.errstate(all="ignore"):
        low, high = np.array([start, following], ends).astype(wide)
        return _made((places.astype(wide) * (high - low) + low).astype(kind))


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: On = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`, computed in double precision.

    Between arrays, they lie along a new `axis`. With `retstep`, their spacing comes too.
    """
    if operator.index(num) < 0:
        raise ValueError(f"linspace: expected a count of at least 0, got {num}")
    ndim = max(np.ndim(start), np.ndim(stop))
    if ndim:
        on = conversion.device_of("linspace", (start, stop)) if device is None else device
        start, stop = (
            x if type(x) in dtypes.NUMBERS else asarray(x, device=on) for x in (start, stop)
        )
        device = on
    kind = dtypes.result_type(start, stop, 1.0) if dtype is None else dtypes.canonical(dtype)
    start, stop = (x + np.float64(0) if ndim else _number(x) + 0.0 for x in (start, stop))
    places, gaps = _counting(operator.index(num), device), num - bool(endpoint)
    places = places.reshape(num, *[1] * ndim)
    step = (stop - start) / gaps if gaps > 0 else math.nan
    line = places * (step if gaps > 0 else 0.0) + start
    last = gaps if endpoint and num > 1 else -1
    line = apply(OPERATIONS["where"], places == last, stop, line)
    line = apply(OPERATIONS["where"], places == 0, start, line)
    order = list(range(1, ndim + 1))
    order.insert(axis_of("linspace", axis, ndim + 1), 0)
    line = apply(OPERATIONS["floor"], line) if kind.kind in "iu" else line
    line = _made(line.transpose(order).astype(kind))
    if retstep and isinstance(step, Array):
        step = step.astype(dtypes.result_type(kind, 1.0))
    return (line, step) if retstep else line


def _diagonals(name: str, shape: Any, device: On) -> Array:
    """For each element of a matrix, its column less its row."""
    if len(shape) < 2:
        raise ValueError(f"{name}: expected at least 2 dimensions, got shape {shape}")
    return _counting(shape[-1], device) - _counting(shape[-2], device)[:, None]


def _matrices(x: Any) -> Array:
    """A vector stands for the matrix that has it in each row."""
    array = asarray(x)
    return full(array.shape * 2, array) if array.ndim == 1 else array


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None, *, device: On = None
) -> Array:
    """A matrix with ones on diagonal `k`."""
    shape = shape_of("eye", (n_rows, n_rows if n_cols is None else n_cols))
    chosen = _diagonals("eye", shape, device) == operator.index(k)
    matrix = chosen.astype(dtypes.or_default(dtype))
    # A large one is mostly a mask over all pairs, which need never be stored.
    return _made(matrix) if matrix.size <= 1 << 16 else matrix


def identity(n: int, dtype: Any = None, *, device: On = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype, device=device)


@memoized
def tril(x: Any, /, k: int = 0) -> Array:
    """`x` with zeros above diagonal `k` of its last two axes."""
    x = _matrices(x)
    return apply(
        OPERATIONS["where"], _diagonals("tril", x.shape, x.device) <= k, x, x.dtype.type(0)
    )


@memoized
def triu(x: Any, /, k: int = 0) -> Array:
    """`x` with zeros below diagonal `k` of its last two axes."""
    x = _matrices(x)
    return apply(
        OPERATIONS["where"], _diagonals("triu", x.shape, x.device) >= k, x, x.dtype.type(0)
    )


def meshgrid(
    *arrays: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Array, ...]:
    """For each vector, its value at every point of the grid that the vectors span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: expected indexing 'xy' or 'ij', got {indexing!r}")
    vectors = [asarray(array).reshape(-1) for array in conversion.operands("meshgrid", *arrays)]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        vector.reshape([vector.size if other == axis else 1 for other in range(len(axes))])
        for vector, axis in zip(vectors, axes, strict=True)
    ]
    shape = [vectors[axis].size for axis in axes]
    if not copy:
        views = (x._as(broadcast("meshgrid", x._layout, tuple(shape))) for x in lines)
        return tuple(lines if sparse else views)
    return tuple(line.copy() if sparse else full(shape, line) for line in lines)
