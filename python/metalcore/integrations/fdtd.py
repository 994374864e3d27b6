"""A backend for the `fdtd` package."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np
from fdtd.backend import Backend, backend
from numpy.typing import NDArray

import metalcore as mc
from metalcore.array import creation, fft, reductions
from metalcore.array.core import Array
from metalcore.graph import dtypes

__all__ = ["MetalcoreBackend", "register"]


class _ComplexType:
    """`fdtd` passes its complex type as a dtype, and also calls it to convert an array."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)

    def __call__(self, array: Array) -> Array:
        return array.astype(self.dtype)


class MetalcoreBackend(Backend):  # type: ignore[misc]
    """Keeps `fdtd`'s arrays on a metalcore device. `register` installs it.

    As with `fdtd`'s NumPy backend, every real array that it makes has the dtype `float`.
    """

    device: mc.Device | None = None
    int = np.int64
    float: Any = np.float64

    @property
    def complex(self) -> _ComplexType:
        return _ComplexType(np.result_type(self.float, np.complex64))

    def _dtype(self, dtype: Any) -> Any:
        kind = np.dtype(self.float if dtype is None else dtype)
        return self.float if kind.kind == "f" else kind

    def _convert(self, data: Any, dtype: Any, copy: bool | None) -> Array:
        if not isinstance(data, Array):
            data = np.asarray(data, dtype)
        kind = self._dtype(data.dtype if dtype is None else dtype)
        return creation.asarray(data, dtype=kind, device=self.device, copy=copy)

    def array(self, data: Any, dtype: Any = None) -> Array:
        return self._convert(data, dtype, True)

    def asarray(self, data: Any, dtype: Any = None) -> Array:
        return self._convert(data, dtype, None)

    def numpy(self, array: Any) -> NDArray[Any]:
        return array.read() if isinstance(array, Array) else np.asarray(array)

    def zeros(self, shape: Any, dtype: Any = None) -> Array:
        return creation.zeros(shape, dtype=self._dtype(dtype), device=self.device)

    def ones(self, shape: Any, dtype: Any = None) -> Array:
        return creation.ones(shape, dtype=self._dtype(dtype), device=self.device)

    # `fdtd` truncates these to choose cells, so they must round exactly as NumPy's do.
    def arange(self, *args: Any, **options: Any) -> Array:
        return self.array(np.arange(*args, **options))

    def linspace(self, *args: Any, **options: Any) -> Array:
        return self.array(np.linspace(*args, **options))

    def fftfreq(self, n: builtins.int, d: builtins.float = 1.0) -> Array:
        return self.asarray(fft.fftfreq(n, d=d, dtype=self.float, device=self.device))

    def fft(self, array: Any) -> Array:
        return fft.fft(self.asarray(array))

    def divide(self, a: Any, b: Any, out: Array | None = None, where: Any = True) -> Array:
        quotient: Array = self.asarray(a) / b
        if out is None:
            return quotient
        out[...] = quotient if where is True else mc.where(where, quotient, out)
        return out

    @staticmethod
    def is_array(thing: Any) -> bool:
        return isinstance(thing, Array | np.ndarray)

    @staticmethod
    def is_complex(thing: Any) -> bool:
        return bool(np.iscomplexobj(thing))

    @staticmethod
    def bmm(a: Array, b: Array) -> Array:
        """The matrices are 3 x 3, so a fused sum suits them better than a tiled product."""
        return reductions.sum(a[..., None] * b[:, None], axis=2)

    @staticmethod
    def sum(array: Array, axis: Any = None) -> Array:
        return reductions.sum(array, axis=axis)

    @staticmethod
    def max(array: Array, axis: Any = None) -> Array:
        return reductions.max(array, axis=axis)

    abs = staticmethod(mc.abs)
    exp = staticmethod(mc.exp)
    sin = staticmethod(mc.sin)
    cos = staticmethod(mc.cos)
    pad = staticmethod(mc.pad)
    stack = staticmethod(mc.stack)
    reshape = staticmethod(mc.reshape)
    squeeze = staticmethod(mc.squeeze)
    transpose = staticmethod(mc.transpose)
    zeros_like = staticmethod(mc.zeros_like)
    broadcast_to = staticmethod(mc.broadcast_to)
    broadcast_arrays = staticmethod(mc.broadcast_arrays)


def register(dtype: Any = np.float64, device: str | mc.Device | None = None) -> None:
    """Makes `fdtd` put new grids on `device`, until the next `fdtd.set_backend`."""
    kind = dtypes.canonical(dtype)
    if kind not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"register: expected float32 or float64, got {kind}")
    chosen = device if isinstance(device, mc.Device) else mc.device(device)
    backend.__class__ = MetalcoreBackend
    backend.float, backend.device = kind.type, chosen
