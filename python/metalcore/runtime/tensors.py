"""Other libraries' arrays as a kernel's arguments. `bindings/borrowed.cpp` has the shortcut."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore import _core
from metalcore.runtime import dlpack

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6
_HOST_TYPES = (1, 3)
"""Plain and pinned host memory."""
_CUDA = 2


class ForeignTensor(NamedTuple):
    """Dense memory of another library's, which lives as long as `owner`."""

    owner: object
    address: int
    place: tuple[int, int | None]
    """DLPack's type and number of the device. The CUDA array interface gives no number."""
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    writable: bool
    stream: int | None
    """On which its library queues work, if that is known."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def on_host(self) -> bool:
        return self.place[0] in _HOST_TYPES

    @property
    def element(self) -> int:
        """The core's element type. A complex number is two of its parts."""
        name = f"float{4 * self.itemsize}" if self.dtype.startswith("complex") else self.dtype
        return _core.scalars.index(name if name in _core.scalars else "struct")

    def host_bytes(self) -> NDArray[np.uint8]:
        if not self.nbytes:
            return np.empty(0, np.uint8)
        memory: Any = (ctypes.c_char * self.nbytes).from_address(self.address)
        memory.owner = self.owner
        array = np.frombuffer(memory, np.uint8)
        array.flags.writeable = self.writable
        return array


def is_tensor(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def _require_dense(context: str, shape: Sequence[int], strides: Sequence[int], step: int) -> None:
    for size, stride in zip(shape[::-1], strides[::-1], strict=False):
        if size > 1 and stride != step and 0 not in shape:
            raise ValueError(
                f"{context}: expected a C-contiguous array, got strides {tuple(strides)} for shape "
                f"{tuple(shape)}. Pass a contiguous copy."
            )
        step *= size


def _by_cuda_interface(context: str, value: Any, interface: dict[str, Any]) -> ForeignTensor:
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if interface.get("mask") is not None or not dtype.isnative:
        raise TypeError(f"{context}: expected an array with no mask, in native byte order")
    _require_dense(context, shape, interface.get("strides") or (), dtype.itemsize)
    address, read_only = interface["data"]
    place = (
        tuple(map(int, value.__dlpack_device__())) if hasattr(value, "__dlpack_device__") else ()
    )
    # A type that NumPy lacks, such as bfloat16, is spelled as raw bytes.
    name = str(getattr(value, "dtype", dtype)) if dtype.kind == "V" else dtype.name
    where = _CUDA, place[1] if place else None
    return ForeignTensor(
        value, address, where, name, dtype.itemsize, shape, not read_only, interface.get("stream")
    )


def tensor_of(context: str, value: Any) -> ForeignTensor:
    """Looks at `value` by the protocol that tells most about its stream."""
    owner, flags = value, 0
    stream: int | None = None
    if view := _core.dlpack_view(value):
        address, place, (code, bits, lanes), shape, strides, stream = view
    else:
        try:
            interface = getattr(value, "__cuda_array_interface__", None)
        except (RuntimeError, TypeError):
            interface = None
        if interface and (interface.get("stream") is not None or not hasattr(value, "__dlpack__")):
            return _by_cuda_interface(context, value, interface)
        options = dlpack.consumer_stream(int(value.__dlpack_device__()[0]))
        try:
            capsule = value.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            capsule = value.__dlpack__(**options)
        owner, address, place, (code, bits, lanes), shape, strides, flags = _core.dlpack_take(
            capsule
        )
        # Before version 1, DLPack could not say that memory is read-only, as all of JAX's is.
        if type(value).__module__.startswith("jax"):
            flags |= dlpack.READ_ONLY
    if lanes != 1 or bits % 8:
        raise TypeError(f"{context}: expected whole bytes an element, got {lanes} of {bits} bits")
    if not address and 0 not in shape:
        raise ValueError(f"{context}: expected an array that has memory, got one with none")
    _require_dense(context, shape, strides, 1)
    dtype = "bool" if code == _BOOL else f"{_KINDS.get(code, 'other')}{bits}"
    writable = not flags & dlpack.READ_ONLY
    return ForeignTensor(owner, address, place, dtype, bits // 8, tuple(shape), writable, stream)
