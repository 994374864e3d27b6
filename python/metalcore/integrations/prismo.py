"""A backend for the `pyprismo` FDTD package."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import prismo
from numpy.typing import NDArray
from prismo.backends import Backend, backend_manager

import metalcore as mc
from metalcore.array import creation, elementwise, fft, kernels, linalg, reductions
from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.graph.layout import shape_of

__all__ = ["MetalBackend", "register"]

NAME = "metal"
Axes = int | tuple[int, ...] | None


def _device(device_id: int | str | mc.Device) -> mc.Device:
    if not isinstance(device_id, int | np.integer):
        return device_id if isinstance(device_id, mc.Device) else mc.device(device_id)
    default = mc.device()
    if device_id == 0:
        return default
    others = [d for d in mc.devices() if d.driver == default.driver and d.id != default.id]
    if not 0 < device_id <= len(others):
        raise ValueError(
            f"MetalBackend: expected a device_id from 0 to {len(others)}, got {device_id}"
        )
    return others[device_id - 1]


class MetalBackend(Backend):  # type: ignore[misc]
    """Keeps prismo's arrays on a metalcore device. As in NumPy, floats are float64 by default.

    `device_id` 0 is the default device, and the others of its driver follow; a `Device` or a name
    such as "cpu" will also do. With `use_unified_memory`, on a device that has it, `to_numpy` is a
    view. Otherwise new arrays are in private storage, and `to_numpy` is a copy.
    """

    name = NAME
    float32, float64 = np.float32, np.float64
    complex64, complex128 = np.complex64, np.complex128
    int32, int64 = np.int32, np.int64
    pi = np.pi

    def __init__(
        self, device_id: int | str | mc.Device = 0, use_unified_memory: bool = True
    ) -> None:
        self.device = _device(device_id)
        self.device_id = device_id
        self.use_unified_memory = bool(use_unified_memory)

    @property
    def is_gpu(self) -> bool:
        return "gpu" in self.device.features

    def empty(self, shape: Any, dtype: Any = None) -> Array:
        kind = dtypes.canonical(np.float64 if dtype is None else dtype)
        if self.use_unified_memory:
            return creation.empty(shape, dtype=kind, device=self.device)
        sizes = shape_of("empty", shape)
        buffer = self.device.empty(sizes, kind, storage="private").view(None)
        return kernels.adopt(buffer, kind, sizes)

    def _filled(self, shape: Any, dtype: Any, value: Any) -> Array:
        result = self.empty(shape, dtype)
        result[...] = value
        return result

    def zeros(self, shape: Any, dtype: Any = None) -> Array:
        if self.use_unified_memory:
            return creation.zeros(shape, np.float64 if dtype is None else dtype, device=self.device)
        return self._filled(shape, dtype, 0)

    def ones(self, shape: Any, dtype: Any = None) -> Array:
        return self._filled(shape, dtype, 1)

    def array(self, data: Any, dtype: Any = None) -> Array:
        source = self._operand(data, dtype)
        if self.use_unified_memory and source is not data:
            return source
        return self._filled(source.shape, source.dtype, source)

    def asarray(self, data: Any, dtype: Any = None) -> Array:
        is_ours = isinstance(data, Array) and data.device is self.device
        if is_ours and (dtype is None or data.dtype == dtype):
            return data  # type: ignore[no-any-return]
        return self.array(data, dtype)

    def _operand(self, data: Any, dtype: Any = None) -> Array:
        if isinstance(data, Array):
            return creation.asarray(data, dtype=dtype, device=self.device)
        return creation.asarray(np.asarray(data, dtype), device=self.device, copy=True)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        if not isinstance(array, Array):
            return np.asarray(array)
        shares = self.use_unified_memory and "unified_memory" in array.device.features
        return array.numpy() if shares else array.read()

    def copy(self, array: Any) -> Array:
        return self.array(array)

    def sqrt(self, array: Any) -> Array:
        return elementwise.sqrt(self._operand(array))

    def exp(self, array: Any) -> Array:
        return elementwise.exp(self._operand(array))

    def sin(self, array: Any) -> Array:
        return elementwise.sin(self._operand(array))

    def cos(self, array: Any) -> Array:
        return elementwise.cos(self._operand(array))

    def abs(self, array: Any) -> Array:
        return elementwise.abs(self._operand(array))

    def sum(self, array: Any, axis: Axes = None) -> Array:
        return reductions.sum(self._operand(array), axis=axis)

    def max(self, array: Any, axis: Axes = None) -> Array:
        return reductions.max(self._operand(array), axis=axis)

    def min(self, array: Any, axis: Axes = None) -> Array:
        return reductions.min(self._operand(array), axis=axis)

    def mean(self, array: Any, axis: Axes = None) -> Array:
        return reductions.mean(self._operand(array), axis=axis)

    def fft(self, array: Any, axis: int = -1) -> Array:
        return fft.fft(self._operand(array), axis=axis)

    def ifft(self, array: Any, axis: int = -1) -> Array:
        return fft.ifft(self._operand(array), axis=axis)

    def fft2(self, array: Any) -> Array:
        return fft.fftn(self._operand(array), axes=(-2, -1))

    def ifft2(self, array: Any) -> Array:
        return fft.ifftn(self._operand(array), axes=(-2, -1))

    def dot(self, a: Any, b: Any) -> Array:
        return linalg.dot(self._operand(a), self._operand(b))

    def matmul(self, a: Any, b: Any) -> Array:
        return linalg.matmul(self._operand(a), self._operand(b))

    def where(self, condition: Any, x: Any, y: Any) -> Array:
        # A Python number adapts to the other array, if there is one.
        numbers = [type(each) in dtypes.PYTHON_NUMBERS for each in (x, y)]
        x, y = (
            each if is_number and not all(numbers) else self._operand(each)
            for each, is_number in zip((x, y), numbers, strict=True)
        )
        chosen: Array = elementwise.where(self._operand(condition, np.bool), x, y)
        return chosen

    def synchronize(self) -> None:
        self.device.synchronize()

    def get_memory_info(self) -> dict[str, Any]:
        """The allocator's figures. `total` is what the device recommends using at most."""
        memory = self.device.memory()
        sizes = {
            "used": memory.active,
            "cached": memory.cached,
            "peak": memory.peak,
            "total": memory.recommended,
        }
        return {
            "backend": NAME,
            "device": self.device.name,
            **{f"{name}_bytes": size for name, size in sizes.items()},
            **{f"{name}_mb": size / 2**20 for name, size in sizes.items()},
        }


_set_backend: Callable[[str, int], Any] = backend_manager.set_backend
_list_backends: Callable[[], list[str]] = backend_manager.list_available_backends


def register(device_id: int | str | mc.Device = 0, use_unified_memory: bool = True) -> MetalBackend:
    """Makes a `MetalBackend` prismo's current backend, and teaches prismo the name "metal"."""
    registered = MetalBackend(device_id, use_unified_memory)

    def set_backend(backend: str, device_id: int = 0) -> Any:
        if backend.lower() != NAME:
            return _set_backend(backend, device_id)
        chosen = MetalBackend(device_id, use_unified_memory) if device_id else registered
        backend_manager._CURRENT_BACKEND = chosen
        return chosen

    # prismo has no registry, so the two functions are replaced wherever it exports them.
    for module in (backend_manager, prismo.backends, prismo):
        module.set_backend = set_backend
        module.list_available_backends = lambda: [*_list_backends(), NAME]
    set_backend(NAME)
    return registered
