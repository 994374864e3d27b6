"""The data of an array, and moving it to and from the host."""

from __future__ import annotations

import operator
import zlib
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from metalcore.array import dtypes
from metalcore.array.activity import host_step, note, recording
from metalcore.array.dtypes import DType
from metalcore.array.forms import LOADS
from metalcore.array.layout import Layout, Shape, dense, layout_of
from metalcore.array.storage import LOCK, Storage, compute, holding, raw, release
from metalcore.runtime import Buffer, Device
from metalcore.runtime.buffer import bytes_of

_SMALL_SPAN = 1 << 14


class View:
    """Elements of a storage. `Array` adds the operations."""

    __slots__ = ("__weakref__", "_dtype", "_layout", "_read_only", "_scalar", "_storage")

    if TYPE_CHECKING:

        @property
        def dtype(self) -> DType: ...

    else:
        dtype = property(operator.attrgetter("_dtype"), doc="The type of the elements.")

    def __init__(
        self,
        storage: Storage,
        layout: Layout,
        dtype: DType,
        read_only: bool = False,
        scalar: bool = False,
    ) -> None:
        self._storage = storage
        self._layout = layout
        self._dtype = dtype
        self._read_only = read_only
        """Whether writes through it are refused. Its views inherit this."""
        self._scalar = scalar
        """Whether NumPy would have given a scalar: 0-d, read-only, and its storage never changes."""

    @classmethod
    def _empty(cls, device: Device, shape: Shape, dtype: DType) -> Self:
        layout = dense(shape)
        return cls(holding(raw(device, layout.size * dtype.itemsize), layout), layout, dtype)

    @classmethod
    def _upload(cls, device: Device, host: NDArray[Any]) -> Self:
        dtype = dtypes.canonical(host.dtype)
        data = bytes_of(np.asarray(host, dtype, order="C"))
        made = cls._empty(device, host.shape, dtype)
        if recording():
            note(zlib.crc32(data.data))
        if device._handle.recording():
            # Each replay must start from these values, whatever the last one made of them.
            device.buffer(data).copy_to(made._storage.data)
        else:
            made._storage.data._write(data, 0)
        return made

    def _as(self, layout: Layout) -> Self:
        return type(self)(self._storage, layout, self.dtype, self._read_only)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._layout.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size

    @property
    def itemsize(self) -> int:
        """The bytes in an element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self._layout.size * self.dtype.itemsize

    @property
    def strides(self) -> Shape:
        """The bytes between neighbours on each axis."""
        return tuple(stride * self.dtype.itemsize for stride in self._layout.strides)

    @property
    def contiguous(self) -> bool:
        """Whether the elements lie in C order with no gaps."""
        return self._layout.contiguous

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return self._storage.device

    def _span(self, storage: Storage, layout: Layout) -> tuple[Buffer, Layout]:
        """The part of a computed storage that a layout touches, and the layout within that."""
        low, high = layout.span()
        width = self.dtype.itemsize
        part = storage.data
        if (high - low) * width != part.nbytes:
            part = Buffer(part, low * width, (high - low) * width)
            part.device, part._dtype = storage.device, None
        return part, layout_of(layout.shape, layout.strides, layout.offset - low)

    def _over(self, memory: NDArray[np.uint8], layout: Layout) -> NDArray[Any]:
        width = self.dtype.itemsize
        strides = [stride * width for stride in layout.strides]
        return np.ndarray(layout.shape, self.dtype, memory, layout.offset * width, strides)

    def read(self) -> NDArray[Any]:
        """The elements as a NumPy array of your own, in C order."""
        storage, layout = self._storage, self._layout
        result = np.empty(layout.shape, self.dtype)
        if not layout.size:
            return result
        host_step("read")
        with LOCK:
            term = storage.expression
            copied = term and term[0] is LOADS[self.dtype] and term[2][0].shape == layout.shape
            # A copy that is yet to be made is read from its source.
            if term and copied and layout is storage.layout:
                storage, layout = term[1][0], term[2][0]
            compute(storage)
            low, high = layout.span()
            if high - low > max(2 * layout.size, _SMALL_SPAN) and not storage.data._shared:
                term = LOADS[self.dtype], (storage,), (layout,)
                layout = dense(layout.shape)
                storage = Storage(storage.device, layout, term)
                compute(storage)
            part, layout = self._span(storage, layout)
            # Other threads go on during the wait, unless they might write to that source.
            if storage is not self._storage:
                return self._transfer(part, layout, result)
        return self._transfer(part, layout, result)

    def _transfer(self, part: Buffer, layout: Layout, result: NDArray[Any]) -> NDArray[Any]:
        if layout.contiguous:
            part._read_into(bytes_of(result))
        else:
            result[...] = self._over(part.numpy(), layout)
        return result

    def numpy(self, copy: bool | None = None) -> NDArray[Any]:
        """The elements, once queued work on them is done.

        Shared storage gives a writable view. Private storage gives a read-only copy, so that a
        write is never lost. `copy=True` gives an array of your own; `copy=False` insists on a view.
        While a view lives, operations on this array are neither deferred nor left running.
        """
        storage = self._storage
        if copy or (self._scalar and copy is None):
            return self.read()
        with LOCK:
            compute(storage)
            if storage.data._shared:
                host_step("read")
                release(storage)
                part, layout = self._span(storage, self._layout)
                memory = part._view()
                storage.lend(memory)
                view = self._over(memory, layout)
                if self._read_only or layout.repeats():
                    view.flags.writeable = False
                return view
        if copy is False:
            raise ValueError("numpy: expected shared storage with copy=False, got private storage")
        result = self.read()
        result.flags.writeable = False
        return result

    def to_numpy(self) -> NDArray[Any]:
        """`read`, under the name that matplotlib looks for."""
        return self.read()

    def get(self) -> NDArray[Any]:
        """CuPy's name for `read`."""
        return self.read()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.read().tolist()

    def tobytes(self) -> bytes:
        """The elements' bytes, in C order."""
        return self.read().tobytes()

    def _number(self, name: str) -> Any:
        if self.size != 1:
            raise TypeError(f"{name}: expected an array of one element, got shape {self.shape}")
        return self.read().item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"bool: the truth value of an array of shape {self.shape} is ambiguous. "
                "Use any() or all()."
            )
        return bool(self.read().item())

    def __int__(self) -> int:
        return int(self._number("int"))

    def __float__(self) -> float:
        return float(self._number("float"))

    def __complex__(self) -> complex:
        return complex(self._number("complex"))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"index: expected a 0-d integer array, got {self.dtype}{list(self.shape)}"
            )
        return int(self.read().item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number("round"), digits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(copy), dtype, copy=False if copy is False else None)
