"""The constant tables that the FFT shaders read. Each is worked out in doubles and rounded once."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.runtime import Buffer, Device

__all__ = ["chirps", "folds", "slots", "stages", "turns"]

_BLOCK = 2**16
_QUARTER_TURNS = np.array([1, -1j, -1, 1j])


def _roots(steps: NDArray[Any], period: int) -> NDArray[np.complex128]:
    """exp(-2πi steps / period). Whole quarter turns come off first, so they are exact."""
    fourfold = 4 * (steps % period)
    quarters = (fourfold + period // 2) // period
    rest = np.exp((fourfold - quarters * period) / period * (-0.5j * np.pi))
    result: NDArray[np.complex128] = rest * _QUARTER_TURNS[quarters & 3]
    return result


@lru_cache(maxsize=128)
def stages(device: Device, double: bool, radices: tuple[int, ...]) -> Buffer:
    """The table of fft/butterflies.h."""
    length, span = math.prod(radices), 1
    parts = [_roots(np.arange(length), length)]
    for radix in radices:
        parts.append(_roots(np.outer(np.arange(1, radix), np.arange(span)).ravel(), span * radix))
        span *= radix
    table = np.concatenate(parts).astype(np.complex128 if double else np.complex64)
    return device.buffer(table).view(None)


@lru_cache(maxsize=16)
def turns(device: Device, double: bool, length: int, done: int, split: int) -> Buffer:
    """The turns between passes, factored as `Pass::split` describes."""
    points = [*range(split), *range(0, length, split)]
    table = np.empty((len(points), done), np.complex128 if double else np.complex64)
    for row, point in zip(table, points, strict=True):
        row[:] = _roots(point * np.arange(done), done * length)
    return device.buffer(table).view(None)


@lru_cache(maxsize=16)
def folds(device: Device, double: bool, n: int) -> Buffer:
    """i exp(-2πi k / n) for k below n / 2, which make a real transform of a complex one."""
    table = 1j * _roots(np.arange(n // 2), n)
    return device.buffer(table.astype(np.complex128 if double else np.complex64)).view(None)


@lru_cache(maxsize=128)
def slots(device: Device, radices: tuple[int, ...]) -> Buffer:
    """Each point's number with its digits reversed."""
    numbers = np.arange(math.prod(radices), dtype=np.uint32)
    return device.buffer(numbers.reshape(radices[::-1]).T.ravel())


def chirps(device: Device, double: bool, n: int, m: int) -> tuple[Buffer, Buffer, Buffer]:
    """exp(-πi j² / n) for j below n, its conjugate, and that for j from 1 - n on, wrapped to m.

    The device's memory is taken first and filled in blocks, so a length too great fails at once.
    """
    dtype = np.dtype(np.complex128 if double else np.complex64)
    wrapped, chirp, conjugate = (device.buffer(size * dtype.itemsize) for size in (m, n, n))
    for first in range(0, n, _BLOCK):
        j = np.arange(first, min(n, first + _BLOCK))
        values = _roots(j * j, 2 * n).astype(dtype)
        chirp.write(values, first * dtype.itemsize)
        values = values.conj()
        conjugate.write(values, first * dtype.itemsize)
        wrapped.write(values, first * dtype.itemsize)
        if (mirrored := values[j > 0][::-1]).size:
            wrapped.write(mirrored.copy(), (m - int(j[-1])) * dtype.itemsize)
    return chirp, conjugate, wrapped
