"""Arrays to and from other libraries and processes: DLPack and pickles."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore import _core, runtime
from metalcore.array import nodes
from metalcore.array.ndarray import Array
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, dense, layout_of
from metalcore.runtime import Buffer, Device, dlpack

_DTYPES = {(dlpack.code_of(dtype), 8 * dtype.itemsize, 1): dtype for dtype in dtypes.MSL_TYPES}
_HOST_TYPES = (1, 3)
"""Plain and pinned host memory."""


def foreign(buffer: Buffer, dtype: DType, layout: Layout) -> Array:
    """An array in memory that has another owner."""
    whole = layout if layout._dense is None else dense((buffer.nbytes // dtype.itemsize,))
    cell = nodes.contexts[buffer.device].hold(buffer, whole, dtype, True)
    cell.lend(None, None)
    return Array(cell, layout, dtype)


def restore(host: NDArray[Any], device_id: str) -> Array:
    """A pickled array: on its own device if this machine has it, else on the default one."""
    try:
        device = runtime.device(device_id)
    except (_core.Error, ValueError):
        device = runtime.device()
    return Array._upload(device, host)


def location(x: Array) -> tuple[int, int]:
    return dlpack.location(x._cell.peek())


def export(x: Array, copy: bool | None, **options: Any) -> Any:
    # PyTorch ends the process when it is handed a negative stride.
    backwards = min(x._layout.strides, default=0) < 0
    if backwards and copy is False:
        raise BufferError(
            f"__dlpack__: expected no negative stride with copy=False, got {x.strides}"
        )
    if backwards or (copy and not x.contiguous):
        x = x.copy()
    part, layout = x._span(x._cell.peek(), x._layout)
    loan = part.view(None)
    x._lend(part, loan)
    return dlpack.export(
        loan, x.dtype, layout.shape, layout.strides, layout.offset, copy=copy, **options
    )


def cuda_interface(x: Array) -> dict[str, Any]:
    """Its consumer keeps `x` and never says when it is done, so the memory is lent while `x` lives."""
    if x.device.driver != "cuda" or x._read_only or x._cell.peek()._shared:
        raise AttributeError(
            "__cuda_array_interface__: expected a writable array in a CUDA device's private storage"
        )
    part, layout = x._span(x._cell.peek(), x._layout)
    x._lend(part, x)
    return dlpack.cuda_interface(part, x.dtype, layout.shape, layout.strides, layout.offset)


def _owner_of(place: tuple[int, int]) -> Device | None:
    """The device whose own memory DLPack calls `place`."""
    return next((d for d in runtime.devices() if (d._handle.dlpack_type, d.index) == place), None)


class _Tensor(NamedTuple):
    """Another library's memory, from the lowest element, which lives as long as `owner`."""

    owner: object
    address: int
    nbytes: int
    dtype: DType
    layout: Layout
    read_only: bool

    def on_host(self) -> NDArray[np.uint8]:
        if not self.nbytes:
            return np.empty(0, np.uint8)
        memory: Any = (ctypes.c_char * self.nbytes).from_address(self.address)
        memory.owner = self.owner
        return np.frombuffer(memory, np.uint8)


def _take(x: Any, to_host: bool) -> _Tensor:
    if to_host:
        capsule = x.__dlpack__(max_version=(1, 0), dl_device=dlpack.HOST)
    else:
        stream = dlpack.consumer_stream(int(x.__dlpack_device__()[0]))
        try:
            capsule = x.__dlpack__(max_version=(1, 0), **stream)
        except TypeError:
            capsule = x.__dlpack__(**stream)
    owner, address, _, code, shape, strides, flags = _core.dlpack_take(capsule)
    if code not in _DTYPES:
        raise BufferError(
            f"from_dlpack: expected one of our dtypes, got (code, bits, lanes) {code}"
        )
    dtype, width = _DTYPES[code], code[1] // 8
    layout = layout_of(tuple(shape), tuple(strides), 0) if strides else dense(tuple(shape))
    low, high = layout.span()
    layout = layout_of(layout.shape, layout.strides, -low)
    read_only = bool(flags & dlpack.READ_ONLY)
    return _Tensor(owner, address + low * width, (high - low) * width, dtype, layout, read_only)


def _shared(tensor: _Tensor, device: Device, on_device: bool) -> Array:
    if on_device:
        buffer = Buffer(device._handle, tensor.owner, tensor.address, tensor.nbytes)
        buffer._typed(device, None, ())
        # The queue knows nothing of the producer's work, which a later export must follow too.
        buffer.slice(0, min(1, tensor.nbytes)).read()
        return foreign(buffer, tensor.dtype, tensor.layout)
    return foreign(device.wrap(tensor.on_host()), tensor.dtype, tensor.layout)


def imported(x: Any, device: Device | str | None, copy: bool | None) -> Array:
    """`from_dlpack` of another library's array."""
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: expected an object with __dlpack__, got {type(x).__name__}")
    kind, number = map(int, x.__dlpack_device__())
    home = None if kind in _HOST_TYPES else _owner_of((kind, number))
    target = home if device is None and home is not None else runtime.device(device)
    in_place = target is home or ("unified_memory" in target.features and kind in _HOST_TYPES)
    if in_place and (target is home or not copy):
        # Memory that partly overlaps another import is refused.
        with suppress(ValueError):
            tensor = _take(x, to_host=False)
            if not tensor.read_only and not tensor.address % tensor.dtype.itemsize:
                shared = _shared(tensor, target, on_device=target is home)
                return shared.copy() if copy else shared
    if copy is False:
        raise BufferError(
            f"from_dlpack: expected, with copy=False, writable and aligned memory that {target} can "
            "reach and that no other import partly overlaps"
        )
    tensor = _take(x, to_host=kind not in _HOST_TYPES)
    layout, width = tensor.layout, tensor.dtype.itemsize
    strides = [stride * width for stride in layout.strides]
    host = np.ndarray(layout.shape, tensor.dtype, tensor.on_host(), layout.offset * width, strides)
    return Array._upload(target, host)
