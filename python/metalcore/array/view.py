"""The data of an array, and moving it to and from the host."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from metalcore import _core
from metalcore.array.loans import Runs, runs_of
from metalcore.array.nodes import Number, cell_of, contexts
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, dense, layout_of
from metalcore.graph.primitives import CONVERT, DETACH, Primitive
from metalcore.runtime import Buffer, Device
from metalcore.runtime.buffer import bytes_of

READ_ONLY = 1
"""Writes through it are refused. Its views inherit this."""
SCALAR = 2 | READ_ONLY
"""NumPy would have given a scalar: it is 0-d, and its cell never changes."""
OF_CHANNELS_LAST = 4
"""It is in C order, but was made element by element from images whose channels are last."""

_SMALL_SPAN = 1 << 14


class View(_core.ViewBase):
    """Elements of a cell, at a layout. `Array` adds the operations."""

    __slots__ = ()

    @classmethod
    def _node(
        cls, device: Device, op: Primitive, shape: Shape, dtype: DType, *inputs: View | Number
    ) -> Self:
        """The pending result of a primitive."""
        layout = dense(shape)
        return cls(cell_of(device, op, layout, dtype, *inputs), layout, dtype)

    @classmethod
    def _holding(cls, buffer: Buffer, layout: Layout, dtype: DType) -> Self:
        """Of memory that nothing else will write. `layout` is dense."""
        return cls(contexts[buffer.device].hold(buffer, layout, dtype, False), layout, dtype)

    @classmethod
    def _upload(cls, device: Device, host: NDArray[Any]) -> Self:
        dtype = dtypes.canonical(host.dtype)
        data = bytes_of(np.asarray(host, dtype, order="C"))
        memory = device._allocate(data.nbytes, "auto", True, None, False)
        if device._handle.recording() and not _core.is_tracing():
            # Each replay must start from these values, whatever the last one made of them.
            device.buffer(data).copy_to(memory)
        else:
            memory._write(data, 0)
        return cls._holding(memory, dense(host.shape), dtype)

    def _as(self, layout: Layout) -> Self:
        return type(self)(self._cell, layout, self.dtype, self._flags & READ_ONLY)

    @property
    def _read_only(self) -> bool:
        return bool(self._flags & READ_ONLY)

    @property
    def _scalar(self) -> bool:
        return self._flags == SCALAR

    @property
    def _of_channels_last(self) -> bool:
        """Whether networks should go on from it with the second of four axes last in memory."""
        shape, strides = self._layout.shape, self._layout.strides
        last = len(shape) == 4 and shape[1] > 1 and strides[1] == 1 and strides[3] > 1
        return last or self._flags == OF_CHANNELS_LAST

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._layout.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        _core.needs_values()  # A recipe would not do this again.
        try:
            self._layout = self.reshape(shape, copy=False)._layout  # type: ignore[attr-defined]
        except ValueError as error:
            if self.contiguous:
                raise
            raise AttributeError(f"shape: {error}") from None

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
        return self._cell.device

    def _span(self, memory: Buffer, layout: Layout) -> tuple[Buffer, Layout]:
        """The part of a cell's memory that a layout touches, and the layout within that."""
        width = self.dtype.itemsize
        if layout._dense is None and layout.size * width == memory.nbytes:
            return memory, layout
        low, high = layout.span()
        part = Buffer(memory, low * width, (high - low) * width)
        part.device, part._dtype = memory.device, None
        return part, layout_of(layout.shape, layout.strides, layout.offset - low)

    def _over(self, memory: NDArray[np.uint8], layout: Layout) -> NDArray[Any]:
        width = self.dtype.itemsize
        strides = [stride * width for stride in layout.strides]
        return np.ndarray(layout.shape, self.dtype, memory, layout.offset * width, strides)

    def read(self) -> NDArray[Any]:
        """The elements as a NumPy array of your own, in C order."""
        cell, layout = self._cell, self._layout
        result = np.empty(layout.shape, self.dtype)
        if not layout.size:
            return result
        # A copy that is yet to be made is read from its source, unless that is written meanwhile.
        source = layout is cell.layout and self.dtype is cell.dtype and cell.copied_from()
        if source and self._transfer(*source, result) and cell.pending:
            return result
        memory = cell.peek()
        try:
            if not self._transfer(memory, layout, result):
                return View._node(cell.device, CONVERT, layout.shape, self.dtype, self)._read_copy()
        except IndexError:
            self._recover()
            raise
        return result

    def _recover(self) -> None:
        """A scatter that names a place out of range writes nothing, so it is an error only once."""
        if self._cell.scattered:
            self._cell.peek()._forgive()

    def _read_copy(self) -> NDArray[Any]:
        self._cell.peek()
        return self.read()

    def _transfer(self, memory: Buffer, layout: Layout, result: NDArray[Any]) -> bool:
        """False if the elements lie too far apart to be fetched with what is between them."""
        if layout.contiguous:
            memory._read_into(bytes_of(result), layout.offset * result.itemsize)
            return True
        part, layout = self._span(memory, layout)
        if not part._shared and part.nbytes > max(2 * layout.size, _SMALL_SPAN) * self.itemsize:
            return False
        result[...] = self._over(part.numpy(), layout)
        return True

    def numpy(self, copy: bool | None = None) -> NDArray[Any]:
        """The elements, once queued work on them is done.

        Shared storage gives a writable view. Private storage gives a read-only copy, so that a
        write is never lost. `copy=True` gives an array of your own; `copy=False` insists on a view.
        While a view lives, work on this array is not left running, and a write to what it shows is
        not deferred.
        """
        if copy or (self._scalar and copy is None):
            return self.read()
        if self._cell.peek()._shared:
            part, layout = self._span(self._cell.peek(), self._layout)
            try:
                memory = part._view()
            except IndexError:
                self._recover()
                raise
            whole = self._cell.layout.size * self._cell.dtype.itemsize
            self._lend(part, memory, runs_of(self._layout, self.itemsize, whole))
            part._wait(True)  # Lending queues the work that was still to read the memory.
            view = self._over(memory, layout)
            if self._read_only or layout.repeats():
                view.flags.writeable = False
            return view
        if copy is False:
            raise ValueError("numpy: expected shared storage with copy=False, got private storage")
        result = self.read()
        result.flags.writeable = False
        return result

    def _lend(self, part: Buffer, borrower: object, runs: Runs | None = None) -> None:
        """Notes that `part` of the memory may be used without notice while `borrower` lives."""
        self._cell.lend(borrower, runs)
        part._lend(borrower)

    def to_numpy(self) -> NDArray[Any]:
        """`read`, under the name that matplotlib looks for."""
        return self.read()

    def get(self) -> NDArray[Any]:
        """CuPy's name for `read`."""
        return self.read()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.read().tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The elements' bytes, in C order or "F"."""
        return self.read().tobytes(order)

    def _shown(self) -> Self:
        """For a read that no derivative could depend on: to branch, to count or to print."""
        if not _core.is_followed(self):
            return self
        made = self._node(self.device, DETACH, self.shape, self.dtype, self)
        made._flags = self._flags
        return made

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
        return bool(self._shown().read().item())

    def __int__(self) -> int:
        return int(self._shown()._number("int"))

    def __complex__(self) -> complex:
        return complex(self._number("complex"))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"index: expected a 0-d integer array, got {self.dtype}{list(self.shape)}"
            )
        return int(self.read().item())

    def __round__(self, digits: int | None = None) -> Any:
        return round((self if digits else self._shown())._number("round"), digits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(copy), dtype, copy=False if copy is False else None)
