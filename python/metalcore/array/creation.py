"""Making arrays. With no dtype given, Python's floats become float32 and its integers int64."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore import runtime
from metalcore.array import dtypes, fusion, writes
from metalcore.array.activity import note
from metalcore.array.core import Array, apply
from metalcore.array.dtypes import DType, kind_of
from metalcore.array.exports import find
from metalcore.array.forms import OPERATIONS, form_of, packer
from metalcore.array.layout import dense, layout_of, shape_of
from metalcore.array.storage import LOCK, Constant, compute, defer, holding
from metalcore.runtime import Buffer, Device

On = Device | str | None
_NO_DATA = Constant(b"")
_NARROWED = {dtypes.float64: dtypes.float32, dtypes.complex128: dtypes.complex64}


def _leaves(nested: Any) -> Iterator[Any]:
    """What nested lists hold, other than Python's numbers."""
    if not isinstance(nested, list | tuple):
        if type(nested) not in dtypes.DEFAULTS:
            yield nested
    elif not dtypes.DEFAULTS.keys() >= set(map(type, nested)):
        for item in nested:
            yield from _leaves(item)


def _from_host(obj: Any, dtype: DType | None, device: On) -> Array:
    if obj is None or isinstance(obj, str):
        raise TypeError(f"asarray: expected numeric data, got {type(obj).__name__}")
    if isinstance(obj, np.ma.MaskedArray):
        raise TypeError("asarray: expected an array with no mask. Use its filled() or data.")
    leaves = list(_leaves(obj))
    on = fusion.device_of("asarray", leaves) if device is None else runtime.device(device)
    if any(isinstance(leaf, Array) for leaf in leaves):
        if dtype is None:
            dtype = dtypes.result_type(
                *(each if isinstance(each, Array) else asarray(each, device=on) for each in obj)
            )
        joined: Array = find("stack")([asarray(item, dtype, device=on) for item in obj])
        return joined
    with np.errstate(over="ignore"):
        host = np.asarray(obj, dtype)
        if host.dtype.kind in "OSUMm":
            raise TypeError(
                f"asarray: expected numeric data, got {type(obj).__name__} ({host.dtype})"
            )
        if dtype is None and host.dtype in _NARROWED:
            own = [np.asarray(leaf).dtype for leaf in leaves]
            if not own or dtypes.result_type(dtypes.float32, *own) not in _NARROWED:
                host = host.astype(_NARROWED[host.dtype])
    return Array._upload(on, host)


def foreign(buffer: Buffer, dtype: DType, layout: Any) -> Array:
    """An array in memory that has another owner."""
    storage = holding(buffer.view(None), layout)
    storage.lend(storage.data)
    return Array(storage, layout, dtype)


def asarray(
    obj: Any, /, dtype: Any = None, *, device: On = None, copy: bool | None = None
) -> Array:
    """An array of the values of `obj`, which keep their dtype if they have one.

    Host data is copied unless `copy=False`, which shares a contiguous NumPy array's memory where
    the device can. An array, or a `Buffer`, is copied only if it must be or `copy=True`.
    """
    if type(obj) is Array and dtype is None and device is None and not copy:
        return obj
    wanted = None if dtype is None else dtypes.canonical(dtype)
    if isinstance(obj, Buffer):
        held = dtypes.uint8 if obj.dtype is None else dtypes.canonical(obj.dtype)
        obj = foreign(obj, held, dense(obj.shape))
    if not isinstance(obj, Array):
        if copy is not False:
            if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
                from metalcore.array.exchange import from_dlpack

                return asarray(from_dlpack(obj, device=device, copy=True), wanted)
            return _from_host(obj, wanted, device)
        host = np.asarray(obj, wanted, copy=False)
        wrapped = runtime.device(device).wrap(host)
        return foreign(wrapped, dtypes.canonical(host.dtype), dense(host.shape))
    moves = device is not None and runtime.device(device) is not obj.device
    if copy is False and (moves or (wanted is not None and wanted is not obj.dtype)):
        raise ValueError(
            f"asarray: expected the array's own dtype and device with copy=False, got {dtype} and "
            f"{device} for {obj.dtype} on {obj.device}"
        )
    if moves:
        obj, copy = Array._upload(runtime.device(device), obj.read()), False
    return obj.astype(obj.dtype if wanted is None else wanted, copy=bool(copy))  # type: ignore[no-any-return]


asanyarray = asarray


def asnumpy(x: Any, /) -> NDArray[Any]:
    """An array's elements as a NumPy array of your own. Host data passes through."""
    return x.read() if isinstance(x, Array) else np.asarray(x)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: On = None) -> Array:
    """`x` converted to `dtype`."""
    return asarray(x, dtypes.canonical(dtype), device=device, copy=copy or None)


def copy(x: Any, /, order: str = "C") -> Array:
    """A copy, in C order."""
    return asarray(x, copy=True)


def ascontiguousarray(x: Any, /, dtype: Any = None) -> Array:
    """`x` if it is in C order with no gaps, else a copy that is."""
    array = asarray(x, dtype)
    return array if array.contiguous else array.copy()


def empty(shape: Any, dtype: Any = None, *, device: On = None) -> Array:
    """An array whose elements are yet to be set."""
    kind = dtypes.float32 if dtype is None else dtypes.canonical(dtype)
    return Array._empty(runtime.device(device), shape_of("empty", shape), kind)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: On = None) -> Array:
    """An array with `fill_value` everywhere."""
    if type(fill_value) not in fusion.NUMBERS:
        fill_value = asarray(fill_value, dtype, device=device)
        device = fill_value.device
    if dtype is None:
        dtype = dtypes.result_type(fill_value)
    made = empty(shape_of("full", shape), dtype, device=device)
    if not isinstance(fill_value, Array):
        data = packer(made.dtype)(fill_value)
        if not any(data) or len(data) == 1:
            made._storage.data._fill(data[0])
            note(data)
            return made
    writes.assign(made, fill_value)
    return made


def zeros(shape: Any, dtype: Any = None, *, device: On = None) -> Array:
    """An array of zeros."""
    return full(
        shape_of("zeros", shape), 0, dtypes.float32 if dtype is None else dtype, device=device
    )


def ones(shape: Any, dtype: Any = None, *, device: On = None) -> Array:
    """An array of ones."""
    return full(
        shape_of("ones", shape), 1, dtypes.float32 if dtype is None else dtype, device=device
    )


def _like(x: Any, dtype: Any, device: On, shape: Any) -> dict[str, Any]:
    model = x if isinstance(x, Array | np.ndarray) else asarray(x, device=device)
    return {
        "shape": model.shape if shape is None else shape,
        "dtype": model.dtype if dtype is None else dtype,
        "device": model.device if device is None and isinstance(model, Array) else device,
    }


def empty_like(x: Any, /, dtype: Any = None, *, device: On = None, shape: Any = None) -> Array:
    """`empty`, with the shape, dtype and device of `x` unless they are given."""
    return empty(**_like(x, dtype, device, shape))


def zeros_like(x: Any, /, dtype: Any = None, *, device: On = None, shape: Any = None) -> Array:
    """`zeros`, with the shape, dtype and device of `x` unless they are given."""
    return zeros(**_like(x, dtype, device, shape))


def ones_like(x: Any, /, dtype: Any = None, *, device: On = None, shape: Any = None) -> Array:
    """`ones`, with the shape, dtype and device of `x` unless they are given."""
    return ones(**_like(x, dtype, device, shape))


def full_like(
    x: Any, /, fill_value: Any, dtype: Any = None, *, device: On = None, shape: Any = None
) -> Array:
    """`full`, with the shape, dtype and device of `x` unless they are given."""
    return full(fill_value=fill_value, **_like(x, dtype, device, shape))


def _counting(count: int, device: On) -> Array:
    """The deferred integers below `count`."""
    layout = dense((count,))
    term = form_of("position", dtypes.int64), (_NO_DATA,), (layout,)
    with LOCK:
        return Array(defer(runtime.device(device), layout, term), layout, dtypes.int64)


def _made(x: Array) -> Array:
    """Left deferred, a new array would give each expression that uses it a kernel of its own."""
    with LOCK:
        compute(x._storage)
    return x


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Array | np.generic | np.ndarray) else value


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: On = None
) -> Array:
    """The numbers from `start` up to `stop`, or from 0 up to `start`, `step` apart."""
    start, stop = (0, start) if stop is None else (start, stop)
    kind = dtypes.result_type(start, stop, step) if dtype is None else dtypes.canonical(dtype)
    start, stop, step = map(_number, (start, stop, step))
    if step == 0 or not all(map(math.isfinite, (start, stop, step))):
        raise ValueError(
            f"arange: expected finite bounds and a step, got {start}, {stop} and {step}"
        )
    exact = all(isinstance(each, int) for each in (start, stop, step))
    count = max(0, -((start - stop) // step) if exact else math.ceil((stop - start) / step))
    places = _counting(count, device)
    if kind_of(kind) in "biu":
        first, second = int(start), int(start + step)
        origin, stride = ((n + 2**63) % 2**64 - 2**63 for n in (first, second - first))
        return _made((places * stride + origin).astype(kind))
    wide = dtypes.result_type(kind, dtypes.float32)
    with np.errstate(all="ignore"):
        low, high = np.array([start, start + step if count > 1 else start], kind).astype(wide)
        return _made((places.astype(wide) * (high - low) + low).astype(kind))


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: On = None,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`, computed in double precision."""
    if operator.index(num) < 0:
        raise ValueError(f"linspace: expected a count of at least 0, got {num}")
    kind = dtypes.result_type(start, stop, 1.0) if dtype is None else dtypes.canonical(dtype)
    start, stop = _number(start) + 0.0, _number(stop) + 0.0
    places, gaps = _counting(operator.index(num), device), num - bool(endpoint)
    line = places * ((stop - start) / gaps if gaps > 0 else 0.0) + start
    last = gaps if endpoint and num > 1 else -1
    line = apply(OPERATIONS["where"], places == last, stop, line)
    line = apply(OPERATIONS["where"], places == 0, start, line)
    return _made((apply(OPERATIONS["floor"], line) if kind.kind in "iu" else line).astype(kind))


def _diagonals(name: str, shape: Any, device: On) -> Array:
    """For each element of a matrix, its column less its row."""
    if len(shape) < 2:
        raise ValueError(f"{name}: expected at least 2 dimensions, got shape {shape}")
    layout, steps = dense(shape[-2:]), layout_of(shape[-2:], (-1, 1), 0)
    term = form_of("position", dtypes.int64), (_NO_DATA,), (steps,)
    with LOCK:
        return Array(defer(runtime.device(device), layout, term), layout, dtypes.int64)


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None, *, device: On = None
) -> Array:
    """A matrix with ones on diagonal `k`."""
    shape = shape_of("eye", (n_rows, n_rows if n_cols is None else n_cols))
    chosen = _diagonals("eye", shape, device) == operator.index(k)
    return _made(chosen.astype(dtypes.float32 if dtype is None else dtype))


def identity(n: int, dtype: Any = None, *, device: On = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype, device=device)


def tril(x: Any, /, k: int = 0) -> Array:
    """`x` with zeros above diagonal `k` of its last two axes."""
    x = asarray(x)
    return apply(
        OPERATIONS["where"], _diagonals("tril", x.shape, x.device) <= k, x, x.dtype.type(0)
    )


def triu(x: Any, /, k: int = 0) -> Array:
    """`x` with zeros below diagonal `k` of its last two axes."""
    x = asarray(x)
    return apply(
        OPERATIONS["where"], _diagonals("triu", x.shape, x.device) >= k, x, x.dtype.type(0)
    )


def meshgrid(*arrays: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Array, ...]:
    """For each vector, its value at every point of the grid that the vectors span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: expected indexing 'xy' or 'ij', got {indexing!r}")
    device = fusion.device_of("meshgrid", arrays)
    vectors = [asarray(array, device=device).reshape(-1) for array in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        vector.reshape([vector.size if other == axis else 1 for other in range(len(axes))])
        for vector, axis in zip(vectors, axes, strict=True)
    ]
    shape = [vectors[axis].size for axis in axes]
    return tuple(line.copy() if sparse else full(shape, line) for line in lines)
