"""Turns what users pass to a kernel into what the core takes: buffers, numbers, bytes, tuples."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore import _core
from metalcore.runtime.buffer import Buffer, bytes_of

if TYPE_CHECKING:
    from metalcore.runtime.device import Device


class Parameter(NamedTuple):
    """A `[[buffer(n)]]` or `[[threadgroup(n)]]` parameter of a kernel."""

    name: str
    type: str
    """As declared, such as `device const float*`."""
    space: Literal["device", "constant", "threadgroup"]
    index: int  # type: ignore[assignment]
    reference: bool
    writable: bool
    scalar: str
    """NumPy's name for the scalars in it; `struct`; or `untyped` for `void`."""
    lanes: int
    """Scalars in one element: 3 for `float3`."""
    size: int
    """Bytes in one element: 16 for `float3`."""
    alignment: int


def reflect(parameters: Sequence[_core.Parameter]) -> tuple[Parameter, ...]:
    return tuple(Parameter(*(getattr(p, field) for field in Parameter._fields)) for p in parameters)


def site(kernel: str, parameter: Parameter) -> str:
    """The start of a message about one argument."""
    return f"kernel '{kernel}', argument '{parameter.name}' (buffer {parameter.index})"


def in_order(
    kernel: str,
    parameters: Sequence[Parameter],
    args: Sequence[object],
    named: Mapping[str, object],
) -> list[object]:
    """One value per parameter, from values given by position and by name."""
    names = [parameter.name for parameter in parameters]
    expected = f"kernel '{kernel}': expected {len(names)} arguments ({', '.join(map(repr, names))})"
    if len(args) > len(names):
        raise TypeError(f"{expected}, got {len(args)}")
    rest = names[len(args) :]
    for name in named:
        if name not in rest:
            problem = f"two values for {name!r}" if name in names else f"the unknown name {name!r}"
            raise TypeError(f"{expected}, got {problem}")
    if missing := [name for name in rest if name not in named]:
        raise TypeError(f"{expected}, got no value for {', '.join(map(repr, missing))}")
    return [*args, *(named[name] for name in rest)]


def _numbers(context: str, value: object, floating: bool) -> list[int | float]:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return [number for item in value for number in _numbers(context, item, floating)]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, int):
        if -(2**63) <= value < 2**64:
            return [value]
        if floating and value.bit_length() <= 1000:
            return [float(value)]
        raise ValueError(
            f"{context}: expected a value that fits, got one of {value.bit_length()} bits"
        )
    if isinstance(value, numbers.Real):
        return [float(value)]
    raise TypeError(
        f"{context}: expected a buffer, an array, a number, a tuple of numbers or bytes, "
        f"got {type(value).__name__}"
    )


def inline(context: str, value: object, floating: bool = False) -> object:
    """The core's form of a value that is passed in the command itself."""
    if isinstance(value, bytes | bytearray | memoryview | ctypes.Structure | ctypes.Array):
        return bytes(value)
    if isinstance(value, np.void):
        return value.tobytes()
    flat = _numbers(context, value, floating)
    return flat[0] if len(flat) == 1 else tuple(flat)


def plain(kernel: str, parameter: Parameter, value: object) -> object:
    """The core's form of anything but a NumPy array.

    Another kind of array takes part through `__metalcore_buffer__(context, writable)`, which
    returns a Buffer over its own memory, and `__metalcore_queued__()`, which follows the call.
    """
    if isinstance(value, Buffer) or value is _core.STATUS:
        return value
    context = site(kernel, parameter)
    if lend := getattr(value, "__metalcore_buffer__", None):
        return lend(context, parameter.writable)
    return inline(context, value, "float" in parameter.scalar)


class Staging:
    """Copies of the NumPy arrays in one call."""

    def __init__(self, device: Device, kernel: str) -> None:
        self._device = device
        self._kernel = kernel
        self._staged: list[tuple[NDArray[Any], Buffer, bool]] = []

    def add(self, parameter: Parameter, array: NDArray[Any]) -> Buffer:
        context = site(self._kernel, parameter)
        if not array.flags.c_contiguous:
            raise ValueError(
                f"{context}: expected a C-contiguous array, got strides {array.strides} for shape "
                f"{array.shape}. Copy it with np.ascontiguousarray."
            )
        if array.dtype.hasobject or not array.dtype.isnative:
            raise TypeError(
                f"{context}: expected plain data in native byte order, got {array.dtype}"
            )
        if parameter.writable and not array.flags.writeable:
            raise ValueError(
                f"{context}: expected a writable array for '{parameter.type}', got a read-only one"
            )
        if parameter.writable and self._device._handle.recording():
            raise TypeError(
                f"{context}: expected a buffer while recording, got a NumPy array, which a replay "
                "could not write back to"
            )
        buffer = self._alias(context, array, parameter.writable) or self._device.buffer(array)
        self._staged.append((array, buffer, parameter.writable))
        return buffer

    def _alias(self, context: str, array: NDArray[Any], writable: bool) -> Buffer | None:
        """One array passed twice is one buffer, as it would be without the copy."""
        for other, buffer, written in self._staged:
            if not np.may_share_memory(array, other):
                continue
            if array.ctypes.data == other.ctypes.data and array.nbytes == other.nbytes:
                return buffer.view(array.dtype, array.shape)
            if writable or written:
                raise ValueError(
                    f"{context}: expected arrays that are the same or apart, got one that partly "
                    "overlaps another argument. Pass slices of one buffer."
                )
        return None

    def copy_back(self) -> None:
        for array, buffer, written in self._staged:
            if written:
                buffer._read_into(bytes_of(np.asarray(array)))
