"""Device memory, with an optional dtype and shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from metalcore import _core
from metalcore.runtime import checks, dlpack

if TYPE_CHECKING:
    from metalcore.runtime.device import Device

Shape = int | Sequence[int]
RAW = (bytes, bytearray, memoryview)
_BYTE = np.dtype(np.uint8)


@cache
def element_of(dtype: np.dtype[Any] | None) -> int:
    """The core's element type for a dtype. A complex number is two of its parts."""
    if dtype is None:
        return _core.scalars.index("untyped")
    if dtype.hasobject or not dtype.isnative or dtype.itemsize == 0:
        raise TypeError(f"buffer: expected a dtype of plain data in native byte order, got {dtype}")
    name = f"float{4 * dtype.itemsize}" if dtype.kind == "c" else dtype.name
    return _core.scalars.index(name if name in _core.scalars else "struct")


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view of a contiguous array's memory, for dtypes that the buffer protocol lacks too."""
    return array.reshape(-1).view(np.uint8)


def host_array(operation: str, data: object) -> NDArray[Any]:
    """The logical values of `data`, contiguous and in native byte order."""
    array = np.asarray(data)
    if array.dtype.hasobject or array.dtype.kind == "U":
        raise TypeError(
            f"{operation}: expected numeric data, got {type(data).__name__} ({array.dtype})"
        )
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.asarray(array, dtype, order="C")


class Buffer(_core.BufferBase):
    """Memory on a device, from `Device.buffer`, `Device.empty` or `Device.wrap`.

    The memory lives until the last buffer, slice and view of it is gone and the device has
    finished with it.
    """

    __slots__ = ("__weakref__", "_dtype", "_shape", "device")

    device: Device
    _dtype: np.dtype[Any] | None
    _shape: tuple[int, ...]

    def _typed(self, device: Device, dtype: np.dtype[Any] | None, shape: tuple[int, ...]) -> Buffer:
        self._set_element(element_of(dtype), len(shape) > 1 and shape[-1] == 3)
        self.device = device
        self._dtype = dtype
        self._shape = shape
        return self

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """What kernels check their parameter against; `None` binds to anything."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `numpy()`."""
        return (self.nbytes,) if self._dtype is None else self._shape

    @property
    def storage(self) -> Literal["shared", "private"]:
        """Whether the host can address the memory."""
        return "shared" if self._shared else "private"

    @property
    def label(self) -> str | None:
        """The name shown in GPU captures."""
        return self._label or None

    def _layout(
        self, operation: str, dtype: DTypeLike | None, shape: Shape | None
    ) -> tuple[np.dtype[Any], tuple[int, ...]]:
        own = _BYTE if self._dtype is None else self._dtype
        if dtype is None and shape is None:
            return own, self.shape
        wanted = own if dtype is None else np.dtype(dtype)
        element_of(wanted)
        if shape is None:
            shape = self.shape if wanted.itemsize == own.itemsize else -1
        size, rest = divmod(self.nbytes, wanted.itemsize)
        try:
            if not rest:
                return wanted, np.broadcast_to(False, size).reshape(shape).shape
        except ValueError:
            pass
        raise ValueError(
            f"{operation}: expected a dtype and shape that cover the buffer's {self.nbytes} bytes, "
            f"got {wanted} and {shape}"
        )

    def numpy(
        self, dtype: DTypeLike | None = None, shape: Shape | None = None, copy: bool | None = None
    ) -> NDArray[Any]:
        """The contents, once queued work on them is done. `dtype` reinterprets the bytes.

        Shared storage gives a writable view. Private storage gives a read-only copy, so that a
        write is never lost. `copy=True` gives an array of your own; `copy=False` insists on a view.
        A view does not wait for later kernels: call `numpy()` again before you use it.
        """
        dtype, shape = self._layout("numpy", dtype, shape)
        if self._shared and not copy:
            return self._view().view(dtype).reshape(shape)
        if copy is False:
            raise ValueError("numpy: expected shared storage with copy=False, got private storage")
        array = np.empty(shape, dtype)
        self._read_into(bytes_of(array), 0)
        array.flags.writeable = bool(copy)
        return array

    def read(self) -> NDArray[Any]:
        """A copy of the contents. On shared storage it waits only for work that writes them."""
        return self.numpy(copy=True)

    def write(self, data: ArrayLike | bytes | bytearray | memoryview, offset: int = 0) -> None:
        """Stores `data` at a byte offset. Work already queued sees the old contents."""
        offset = checks.count("write", "offset", offset)
        if isinstance(data, RAW):
            self._write(bytes(data), offset)
            return
        if self._dtype is not None and isinstance(data, list | tuple | int | float):
            data = np.asarray(data, self._dtype)
        array = host_array("write", data)
        if self._dtype is not None and array.dtype != self._dtype:
            raise TypeError(
                f"write: expected {self._dtype}, the buffer's dtype, got {array.dtype}. "
                "Convert it with astype."
            )
        self._write(bytes_of(array), offset)

    def fill(self, byte: int) -> None:
        """Queues setting every byte."""
        if checks.count("fill", "the byte", byte) > 255:
            raise ValueError(f"fill: expected a byte from 0 to 255, got {byte}")
        self._fill(int(byte))

    def copy_to(self, other: Buffer) -> None:
        """Queues a copy of these bytes to the start of `other`, which may overlap them."""
        if not isinstance(other, Buffer):
            raise TypeError(f"copy_to: expected a Buffer, got {type(other).__name__}")
        if self._dtype is not None and other._dtype is not None and self._dtype != other._dtype:
            raise TypeError(
                f"copy_to: expected a buffer of {self._dtype}, got one of {other._dtype}"
            )
        self._copy_to(other)

    def slice(self, offset: int, nbytes: int) -> Buffer:
        """A byte range that shares this memory. It keeps the dtype if it holds whole elements."""
        offset = checks.count("slice", "offset", offset)
        nbytes = checks.count("slice", "nbytes", nbytes)
        dtype = self._dtype
        if dtype is None or offset % dtype.itemsize or nbytes % dtype.itemsize:
            return Buffer(self, offset, nbytes)._typed(self.device, None, ())
        return Buffer(self, offset, nbytes)._typed(self.device, dtype, (nbytes // dtype.itemsize,))

    def view(self, dtype: DTypeLike | None, shape: Shape | None = None) -> Buffer:
        """The same bytes under another dtype and shape. `view(None)` is untyped."""
        whole = Buffer(self, 0, self.nbytes)
        if dtype is None and shape is None:
            return whole._typed(self.device, None, ())
        return whole._typed(self.device, *self._layout("view", dtype, shape))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(copy=copy), dtype, copy=False if copy is False else None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.location(self)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        dtype, shape = self._layout("__dlpack__", None, None)
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        options: dict[str, Any] = {"max_version": max_version, "dl_device": dl_device, "copy": copy}
        return dlpack.export(self, dtype, shape, strides, stream=stream, **options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return dlpack.cuda_interface(self, *self._layout("__cuda_array_interface__", None, None))

    def __reduce__(self) -> NoReturn:
        raise TypeError("pickle: a Buffer belongs to its device. Pickle buffer.read() instead.")

    def __repr__(self) -> str:
        kind = "" if self._dtype is None else f"{self._dtype}{list(self._shape)}, "
        label = f" {self.label!r}" if self.label else ""
        return f"<Buffer{label}: {kind}{self.nbytes} bytes, {self.storage}, on {self.device.name}>"
