"""The one place where Python's numbers and lists, and NumPy's arrays, become operands.

Python's floats take the default float, or a wider one if the data that they meet is wider.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from metalcore import runtime
from metalcore.array.concatenation import concatenated
from metalcore.array.exchange import foreign, imported
from metalcore.array.ndarray import Array, as_scalar, warn_of_imaginary_loss
from metalcore.array.view import View
from metalcore.graph import dtypes
from metalcore.graph.dtypes import NUMBERS, PYTHON_NUMBERS, DType
from metalcore.graph.layout import dense
from metalcore.runtime import Buffer, Device

_DOUBLES = (dtypes.float64, dtypes.complex128)


def _leaves(nested: Any) -> Iterator[Any]:
    """What nested lists hold, other than Python's numbers."""
    if not isinstance(nested, list | tuple):
        if type(nested) not in PYTHON_NUMBERS:
            yield nested
    elif not PYTHON_NUMBERS.keys() >= set(map(type, nested)):
        for item in nested:
            yield from _leaves(item)


def float_beside(*others: Any) -> DType:
    """The dtype of Python's floats beside these: data of any sort, dtypes, or `None`."""
    default = dtypes.get_default_float()
    if default is dtypes.float64:
        return default
    kinds = {
        leaf if isinstance(leaf, np.dtype) else getattr(leaf, "dtype", None)
        for leaf in _leaves(others)
    }
    numeric = [kind for kind in kinds if isinstance(kind, np.dtype) and kind.kind in "iufc"]
    return dtypes.real_part(dtypes.result_type(default, *numeric))


def meeting(*others: Any) -> AbstractContextManager[None]:
    """Within it, Python's floats are beside these too, as they are beside a call's `out`."""
    return dtypes.floats_as(float_beside(*others))


def device_of(name: str, values: Sequence[Any]) -> Device:
    """The device of the arrays among `values`, or the default one."""
    found = None
    for value in values:
        if isinstance(value, View):
            if found is None:
                found = value.device
            elif found is not value.device:
                raise ValueError(
                    f"{name}: expected arrays on one device, got {found} and {value.device}. "
                    "Move one with to_device."
                )
    return runtime.device() if found is None else found


def from_host(name: str, obj: Any, dtype: DType | None, device: Device | str | None) -> Array:
    """A new array of host data, or of nested lists that may hold arrays."""
    if obj is None or isinstance(obj, str):
        raise TypeError(f"{name}: expected numeric data, got {type(obj).__name__}")
    if isinstance(obj, np.ma.MaskedArray):
        raise TypeError(f"{name}: expected an array with no mask. Use its filled() or data.")
    leaves = list(_leaves(obj))
    on = device_of(name, leaves) if device is None else runtime.device(device)
    if any(isinstance(leaf, View) for leaf in leaves):
        with meeting(leaves):
            parts = [asarray(item, dtype, device=on) for item in obj]
        if len(shapes := {part.shape for part in parts}) > 1:
            raise ValueError(f"{name}: expected arrays of one shape, got {sorted(shapes)}")
        kind = dtypes.result_type(*{part.dtype for part in parts})
        return concatenated([part[None] for part in parts], 0, kind)
    with np.errstate(over="ignore"):
        host = np.asarray(obj, dtype)
        if host.dtype.kind in "OSUMm":
            raise TypeError(
                f"{name}: expected numeric data, got {type(obj).__name__} ({host.dtype})"
            )
        if dtype is None and host.dtype in _DOUBLES and dtypes.get_default_float() not in _DOUBLES:
            real = float_beside([np.asarray(leaf) for leaf in leaves])
            kind = dtypes.result_type(real, 1j) if host.dtype.kind == "c" else real
            host = host.astype(kind, copy=False)
    return Array._upload(on, host)


def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: Device | str | None = None,
    copy: bool | None = None,
) -> Array:
    """An array of the values of `obj`, which keep their dtype if they have one.

    Host data is copied unless `copy=False`, which shares a contiguous NumPy array's memory where
    the device can. An array, or a `Buffer`, is copied only if it must be or `copy=True`. A scalar
    becomes a new 0-d array.
    """
    if order is not None:
        made = asarray(obj, dtype, device=device, copy=copy)
        if (ordered := made._in_order("asarray", order)) is not made and copy is False:
            raise ValueError(f"asarray: expected an array in order {order!r} with copy=False")
        return ordered
    if type(obj) is Array and dtype is None and device is None and not copy and not obj._scalar:
        return obj
    wanted = None if dtype is None else dtypes.canonical(dtype)
    if isinstance(obj, Buffer):
        held = dtypes.uint8 if obj.dtype is None else dtypes.canonical(obj.dtype)
        obj = foreign(obj, held, dense(obj.shape))
    if not isinstance(obj, Array):
        if copy is not False:
            if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
                return asarray(imported(obj, device, copy=True), wanted)
            return from_host("asarray", obj, wanted, device)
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
    kind = obj.dtype if wanted is None else wanted
    if obj._scalar and copy is not False:
        return as_scalar(obj.astype(kind), False)
    return obj.astype(kind, copy=bool(copy))  # type: ignore[no-any-return]


def _array(name: str, value: Any, device: Device, dtype: DType | None = None) -> Array:
    if isinstance(value, Buffer) or (
        hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    ):
        return asarray(value, dtype, device=device)
    return from_host(name, value, dtype, device)


def operands(name: str, *values: Any, floats: DType | None = None) -> list[Any]:
    """Each value as an `Array`, all on one device. `None` stays.

    `floats` is the dtype of Python's floats, for an operation that has one of its own.
    """
    device = device_of(name, values)
    if all(value is None or isinstance(value, View) for value in values):
        return list(values)
    with meeting(values) if floats is None else dtypes.floats_as(floats):
        return [v if v is None or isinstance(v, View) else _array(name, v, device) for v in values]


def operand(name: str, value: Any, *others: Any, dtype: Any = None) -> Array:
    """`value` as an `Array`, for an operation that joins it with `others` or works in `dtype`."""
    if isinstance(value, View):
        return value  # type: ignore[return-value]
    with meeting(others, None if dtype is None else dtypes.canonical(dtype)):
        return _array(name, value, device_of(name, others))


def _number(value: Any) -> Any:
    """`value` as one of the `NUMBERS` if it is a single number on the host, else `None`."""
    if type(value) in NUMBERS:
        return value
    if isinstance(value, np.generic) or type(value) is np.ndarray:
        if value.ndim or value.dtype.kind in "OSUMm":
            return None
        return dtypes.canonical(value.dtype).type(np.asarray(value)[()])
    kinds: Any = int, float, complex
    return next((kind(value) for kind in kinds if isinstance(value, kind)), None)


def numbers_typed(values: Sequence[Any]) -> Sequence[Any]:
    """`values`, in the default dtype if they are all Python's numbers and one is not whole."""
    types = set(map(type, values))
    if not types <= PYTHON_NUMBERS.keys() or types <= {bool, int}:
        return values
    with np.errstate(over="ignore"):
        return list(np.array(values, dtypes.result_type(*values)))


def elementwise_operands(name: str, values: Sequence[Any]) -> Sequence[Any]:
    """Arrays and `NUMBERS`. Python's numbers stay so, to adapt to the dtype that they meet."""
    if all(isinstance(value, View) or type(value) in NUMBERS for value in values):
        return numbers_typed(values)
    return numbers_typed(
        [
            operand(name, value, *values) if (number := _number(value)) is None else number
            for value in values
        ]
    )


def assigned(value: Any, target: View) -> Any:
    """`value` as an array or one of the `NUMBERS`, to be stored in `target`."""
    if isinstance(value, View):
        warn_of_imaginary_loss(value.dtype, target.dtype)
        return value
    if (number := _number(value)) is not None:
        return number
    if isinstance(value, bytes):
        raise TypeError("assignment: expected numeric data, got bytes")
    return _array("assignment", value, target.device, target.dtype)
