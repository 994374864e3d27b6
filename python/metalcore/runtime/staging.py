"""The arrays in one kernel call: copied, or lent by the library that owns them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from metalcore.runtime import arguments, tensors
from metalcore.runtime.arguments import Parameter
from metalcore.runtime.buffer import Buffer, bytes_of

if TYPE_CHECKING:
    from metalcore.runtime.device import Device


class Staging:
    """Makes each argument plain, and then does what must come before and after the call."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._staged: list[tuple[NDArray[Any], Buffer, bool]] = []
        self._streams: set[int] = set()
        self._awaited: list[Buffer] = []
        self._callbacks: list[Callable[[], object]] = []

    def convert(self, context: str, parameter: Parameter, value: object) -> object:
        if parameter.space in ("device", "constant") and not isinstance(value, Buffer):
            if isinstance(value, np.ndarray):
                return self._copy(context, parameter, value)
            if not hasattr(value, "__metalcore_buffer__") and tensors.is_tensor(value):
                return self._borrow(context, parameter, tensors.tensor_of(context, value))
        if queued := getattr(value, "__metalcore_queued__", None):
            self._callbacks.append(queued)
        return arguments.plain(context, parameter, value)

    def before(self) -> None:
        for stream in self._streams:
            self._device._handle.follow(stream)

    def after(self, copy_back: bool = True) -> None:
        for stream in self._streams:
            self._device._handle.lead(stream)
        for buffer in self._awaited:
            buffer._wait(True)
        for array, buffer, written in self._staged:
            if written and copy_back:
                buffer._read_into(bytes_of(np.asarray(array)), 0)
        for callback in self._callbacks:
            callback()

    def _borrow(self, context: str, parameter: Parameter, tensor: tensors.ForeignTensor) -> Buffer:
        device, handle = self._device, self._device._handle
        if parameter.writable and not tensor.writable:
            raise ValueError(
                f"{context}: expected a writable array for '{parameter.type}', got a read-only one"
            )
        if handle.recording():
            raise TypeError(
                f"{context}: expected a buffer while recording, got another library's array, whose "
                "work a replay could not be ordered with. Convert it with from_dlpack."
            )
        kind, number = tensor.place
        if not tensor.on_host and (
            kind != handle.dlpack_type or number not in (None, device.index)
        ):
            raise ValueError(
                f"{context}: expected an array on the host or on {device.name}, got one on DLPack "
                f"device {tensor.place}. Move it."
            )
        buffer = None
        if not tensor.on_host and tensor.stream is not None:
            self._streams.add(tensor.stream)
            buffer = Buffer(handle, tensor.owner, tensor.address, tensor.nbytes, tensor.writable)
        elif not tensor.on_host or handle.host_addresses:
            buffer = Buffer(handle, tensor.owner, tensor.address, tensor.nbytes, tensor.writable)
            self._awaited.append(buffer)
        elif "unified_memory" in device.features:
            with suppress(ValueError):  # It partly overlaps memory that is wrapped already.
                buffer = device.wrap(tensor.host_bytes())
                self._awaited.append(buffer)
        if buffer is None:
            buffer = self._copy(context, parameter, tensor.host_bytes())
        buffer._set_element(tensor.element, len(tensor.shape) > 1 and tensor.shape[-1] == 3)
        return buffer

    def _copy(self, context: str, parameter: Parameter, array: NDArray[Any]) -> Buffer:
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
