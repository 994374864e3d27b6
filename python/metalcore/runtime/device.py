"""A device: its memory, its compiler and its queue."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from metalcore import _core
from metalcore.runtime import checks, deferral, texture
from metalcore.runtime.buffer import RAW, Buffer, Shape, bytes_of, element_of, host_array
from metalcore.runtime.graph import Graph
from metalcore.runtime.kernel import Kernel
from metalcore.runtime.library import Library, Origin
from metalcore.runtime.profile import Profile
from metalcore.runtime.texture import Access, Texture, TextureType

Storage = Literal["auto", "shared", "private"]
Source = str | os.PathLike[str]
_STORAGES = {"auto": 0, "shared": 1, "private": 2}


class Limits(NamedTuple):
    """What a device allows. Sizes are in bytes."""

    max_buffer_size: int
    recommended_memory: int
    max_threads_per_threadgroup: int
    """A kernel's own limit may be lower."""
    max_threadgroup_size: tuple[int, int, int]
    max_threadgroup_memory: int
    max_inline_bytes: int
    simd_width: int
    compute_units: int
    """Cores or multiprocessors; 0 where the platform hides it."""


class MemoryStats(NamedTuple):
    """The allocator's figures, in bytes of whole blocks. Wrapped memory is not counted."""

    active: int
    """Held by buffers, views or unfinished work."""
    cached: int
    """Free, and kept for reuse."""
    peak: int
    limit: int
    """On `active + cached`."""
    cache_limit: int
    recommended: int
    hits: int
    misses: int


class Counters(NamedTuple):
    """Counts since the device was opened. Libraries and pipelines count in-memory cache misses."""

    libraries: int
    pipelines: int
    commands: int
    barriers: int
    batches: int


class Telemetry(NamedTuple):
    """Each figure is measured, or `None` where the platform has no public source for it."""

    utilization: float | None
    """From 0 to 1."""
    temperature: float | None
    """In degrees Celsius."""


def macros(defines: Mapping[str, object] | None) -> dict[str, str]:
    """Defines as the preprocessor reads them: a bool is 0 or 1, and `None` is 1 as with `-D`."""
    if not isinstance(defines, Mapping | None):
        raise TypeError(f"compile: expected a dict of defines, got {type(defines).__name__}")
    return {
        str(name): "1"
        if value is None
        else str(int(value) if isinstance(value, bool | np.bool) else value)
        for name, value in (defines or {}).items()
    }


class Device:
    """A CPU or GPU, from `metalcore.device`. Any thread may use it."""

    def __init__(self, handle: _core.DeviceHandle) -> None:
        self._handle = handle
        self._builtins: dict[object, Kernel] = {}
        self._waiter = ThreadPoolExecutor(1, "metalcore-completion")
        self.id: str = handle.id
        """Unique on this machine, and the same in every process."""
        self.name: str = handle.name
        self.driver: str = handle.driver
        self.index: int = handle.index
        """Among the driver's devices."""
        self.limits: Limits = Limits(*handle.limits())
        self.features: frozenset[str] = frozenset(handle.features())
        vars(self)["buffer"] = _core.buffer_shortcut(handle, Buffer, self, self.buffer)

    def _allocate(
        self, nbytes: int, storage: Storage, pooled: bool, label: str | None, zeroed: bool
    ) -> Buffer:
        try:
            buffer = Buffer(self._handle, nbytes, _STORAGES[storage], pooled, label or "", zeroed)
        except (KeyError, TypeError):
            if nbytes > self.limits.max_buffer_size:
                raise _core.OutOfMemoryError(
                    f"buffer: expected at most {self.limits.max_buffer_size} bytes, the largest "
                    f"buffer on {self.name}, got {nbytes}"
                ) from None
            checks.count("buffer", "the size", nbytes)
            if storage not in tuple(_STORAGES):
                raise ValueError(
                    f"buffer: expected storage 'auto', 'shared' or 'private', got {storage!r}"
                ) from None
            raise TypeError(
                f"buffer: expected a bool for pooled and a str for label, got {pooled!r} and {label!r}"
            ) from None
        buffer.device = self
        buffer._dtype = None
        return buffer

    def buffer(
        self,
        data_or_nbytes: int | ArrayLike | bytes | bytearray | memoryview,
        *,
        storage: Storage = "auto",
        pooled: bool = True,
        label: str | None = None,
    ) -> Buffer:
        """A copy of an array, with its dtype and shape, or that many zeroed, untyped bytes.

        `"shared"` storage has a zero-copy NumPy view and `"private"` has none; `"auto"` is shared
        where memory is unified. `pooled=False` takes the exact size and frees it when dropped.
        """
        data = data_or_nbytes
        if type(data) is int:
            return self._allocate(data, storage, pooled, label, True)
        if isinstance(data, np.integer):
            return self._allocate(int(data), storage, pooled, label, True)
        if isinstance(data, bool | float | str | None):
            raise TypeError(f"buffer: expected an array or a size in bytes, got {data!r}")
        raw = isinstance(data, bytes | bytearray)
        array = host_array("buffer", memoryview(data) if isinstance(data, RAW) else data)
        buffer = self._allocate(array.nbytes, storage, pooled, label, False)
        buffer._write(bytes_of(array), 0)
        return buffer if raw else buffer._typed(self, array.dtype, array.shape)

    def empty(
        self,
        shape: Shape,
        dtype: DTypeLike | None = None,
        *,
        storage: Storage = "auto",
        pooled: bool = True,
        label: str | None = None,
    ) -> Buffer:
        """Uninitialised memory for an output. With no dtype it is untyped, and `shape` is bytes."""
        sizes = () if shape == () else checks.counts("empty", "shape", shape, 64)
        kind = None if dtype is None else np.dtype(dtype)
        element_of(kind)
        nbytes = 1 if kind is None else kind.itemsize
        for size in sizes:
            nbytes *= size
        return self._allocate(nbytes, storage, pooled, label, False)._typed(self, kind, sizes)

    def wrap(self, array: NDArray[Any]) -> Buffer:
        """Adopts a contiguous array's memory, a memory map's say, without a copy.

        Raises `ValueError` where the device cannot. Wait before you touch the array again.
        """
        if not isinstance(array, np.ndarray):
            raise TypeError(f"wrap: expected a NumPy array, got {type(array).__name__}")
        if not array.flags.c_contiguous:
            raise ValueError(
                f"wrap: expected a C-contiguous array, got strides {array.strides} for shape {array.shape}"
            )
        element_of(array.dtype)
        buffer = Buffer(self._handle, bytes_of(np.asarray(array)), array.flags.writeable)
        return buffer._typed(self, array.dtype, array.shape)

    def texture(
        self,
        data_or_shape: ArrayLike | tuple[int, ...],
        format: str | None = None,
        *,
        type: TextureType | None = None,
        access: Access = "read_write",
    ) -> Texture:
        """A texture with a copy of an array's texels, or a zeroed one of a shape given as a tuple.

        The axes are any layers or slices, rows, columns, and then channels. `format` is Metal's
        name, such as `"rgba8unorm"`, and an array's dtype and shape give the usual one. `type`
        is needed only for `"1d_array"` and `"2d_array"`. `access` is what kernels may do.
        """
        return texture.make(self, data_or_shape, format, type, access)

    def compile(
        self,
        source: Source,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Sequence[Source] = (),
        fast_math: bool = False,
    ) -> Library:
        """A library from MSL. A `str` is source and a `Path` is a file. Results are cached."""
        if isinstance(include_dirs, str | os.PathLike):
            include_dirs = [include_dirs]
        folders = [Path(folder) for folder in include_dirs]
        options = macros(defines), folders, bool(fast_math)
        given = tuple(options[0].items()), tuple(map(Path.absolute, folders)), options[2]
        if isinstance(source, os.PathLike):
            handle = self._handle.compile_file(Path(source), *options)
            return Library(self, handle, Origin(Path(source).absolute(), *given))
        if not isinstance(source, str):
            raise TypeError(f"compile: expected source text or a Path, got {type(source).__name__}")
        if source.endswith(".metal") and "\n" not in source:
            raise TypeError(
                f"compile: expected source text, got a file name. Pass Path({source!r})."
            )
        handle = self._handle.compile(source.encode(errors="replace"), *options)
        return Library(self, handle, Origin(source, *given))

    def builtin(self, shader: str, name: str, /, **defines: object) -> Kernel:
        """A kernel of a built-in shader, such as `builtin("probe/memory.metal", "saxpy")`."""
        key = (shader, name, *defines.items())
        if key not in self._builtins:
            if shader not in _core.builtin_shaders():
                raise ValueError(
                    f"builtin: expected one of {_core.builtin_shaders()}, got {shader!r}"
                )
            library = self.compile(f"#include <metalcore/{shader}>\n", defines=defines)
            self._builtins[key] = library[name]
        return self._builtins[key]

    def _vendor_gemm(self, *arguments: Any) -> None:
        _core.vendor_gemm(*arguments)

    def synchronize(self) -> None:
        """Waits for all queued work, and raises the first of its faults that no read has raised."""
        deferral.settle(self._handle)
        self._handle.synchronize()

    def flush(self) -> None:
        """Hands queued work to the device now, without waiting for it."""
        deferral.settle(self._handle)
        self._handle.flush()

    def completion(self) -> Future[None]:
        """A future for the end of the work queued so far. It fails as `synchronize` would.

        Its callbacks run on a thread of the device's own. `asyncio.wrap_future` makes it awaitable.
        """
        deferral.settle(self._handle)
        return self._waiter.submit(self._handle.completion().wait)

    def memory(self) -> MemoryStats:
        """The allocator's figures."""
        return MemoryStats(*self._handle.memory())

    def trim(self) -> None:
        """Frees every cached block."""
        self._handle.trim()

    def set_memory_limit(self, nbytes: int) -> None:
        """Makes allocations past `nbytes` in all raise `OutOfMemoryError`."""
        self._handle.set_memory_limit(checks.count("set_memory_limit", "the limit", nbytes))

    def set_cache_limit(self, nbytes: int) -> None:
        """Bounds the free memory kept for reuse."""
        self._handle.set_cache_limit(checks.count("set_cache_limit", "the limit", nbytes))

    def counters(self) -> Counters:
        """How much has been compiled and queued."""
        return Counters(*self._handle.counters())

    def telemetry(self) -> Telemetry:
        """The device's load and temperature."""
        return Telemetry(*self._handle.telemetry())

    def profile(self) -> Profile:
        """A context that times each command on the device."""
        return Profile(self._handle)

    def record(self) -> Graph:
        """A context that records this thread's work as a graph, without running it."""
        return Graph(self._handle)

    @contextmanager
    def capture(self, path: Source) -> Iterator[None]:
        """A context that writes an Xcode `.gputrace`. Metal only, with `MTL_CAPTURE_ENABLED=1`."""
        self._handle.begin_capture(Path(path))
        try:
            yield
            deferral.settle(self._handle)
        finally:
            self._handle.end_capture()

    def __repr__(self) -> str:
        return f"<Device {self.driver}:{self.index} {self.name}>"
