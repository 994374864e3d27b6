"""Lending buffers to other libraries by DLPack and the CUDA array interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from metalcore import _core

if TYPE_CHECKING:
    from metalcore.runtime.buffer import Buffer

HOST = (1, 0)
_CUDA, _LEGACY_STREAM, _NO_STREAM = 2, 1, -1
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4
READ_ONLY, _COPIED = 1, 2


def code_of(dtype: np.dtype[Any]) -> int | None:
    """DLPack's number for the kind of a dtype."""
    return _BFLOAT if dtype.name == "bfloat16" else _CODES.get(dtype.kind)


def location(buffer: Buffer) -> tuple[int, int]:
    """The DLPack device on which the memory is offered."""
    handle = buffer.device._handle
    return HOST if buffer._shared or not handle.dlpack_type else (handle.dlpack_type, handle.index)


def consumer_stream(device_type: int) -> dict[str, int]:
    """The `stream` to give a producer, which then orders it after the work on its tensor.

    A CUDA device's own stream follows the legacy default one. Other devices have no streams.
    """
    return {"stream": _LEGACY_STREAM} if device_type == _CUDA else {}


def _check_stream(stream: object, device_type: int) -> None:
    if stream is None or stream == _NO_STREAM:
        return
    if device_type != _CUDA:
        raise ValueError(f"__dlpack__: expected stream=None for host memory, got {stream!r}")
    if not isinstance(stream, int):
        raise TypeError(f"__dlpack__: expected an integer for stream, got {type(stream).__name__}")
    if stream < _LEGACY_STREAM:
        raise ValueError(
            "__dlpack__: expected a CUDA stream's handle, 1 (the legacy default), 2 (the thread's "
            f"default), -1 or None for stream, got {stream}"
        )


def export(
    buffer: Buffer,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    strides: Sequence[int],
    offset: int = 0,
    *,
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """A capsule for a strided view of `buffer`, once its queued work is done, and so ready on
    whichever `stream` the consumer names.

    `strides` and `offset` count elements. Private storage that the consumer cannot address is lent
    as a read-only copy.
    """
    code = code_of(dtype)
    if code is None:
        raise BufferError(f"__dlpack__: expected a numeric dtype, got {dtype}")
    home = location(buffer)
    _check_stream(stream, home[0])
    target = home if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if target not in (home, HOST):
        raise BufferError(f"__dlpack__: expected DLPack device {home} or {HOST}, got {target}")

    unreachable = target == HOST and not buffer._shared
    if unreachable and copy is False:
        raise BufferError("__dlpack__: expected shared storage with copy=False, got private")
    versioned = max_version is not None and max_version[0] >= 1
    read_only = not copy and (unreachable or not buffer.writable)
    if read_only and not versioned:
        raise BufferError(
            "__dlpack__: read-only memory needs a consumer of DLPack 1.0, or copy=True"
        )
    if copy or unreachable:
        storage: Any = "shared" if target == HOST else "private"
        original, buffer = buffer, buffer.device.empty(buffer.nbytes, storage=storage)
        original.copy_to(buffer)

    buffer._wait(True)
    start = buffer._view().ctypes.data if target == HOST else buffer._address()
    flags = READ_ONLY * read_only | _COPIED * bool(copy or unreachable)
    return _core.dlpack_capsule(
        buffer,
        start + offset * dtype.itemsize,
        target,
        (code, 8 * dtype.itemsize),
        shape,
        strides,
        versioned,
        flags,
    )


def cuda_interface(
    buffer: Buffer,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    strides: Sequence[int] | None = None,
    offset: int = 0,
) -> dict[str, Any]:
    """The `__cuda_array_interface__` of a view of `buffer`, once its queued work is done.

    `strides` and `offset` count elements. Memory of any other kind has no such attribute.
    """
    if location(buffer)[0] != _CUDA:
        raise AttributeError(
            f"__cuda_array_interface__: expected private storage on a CUDA device, got {buffer!r}"
        )
    buffer._wait(True)
    return {
        "version": 3,
        "shape": tuple(shape),
        "typestr": dtype.str,
        "strides": tuple(stride * dtype.itemsize for stride in strides) if strides else None,
        "data": (buffer._address() + offset * dtype.itemsize if all(shape) else 0, False),
        "stream": None,
    }
