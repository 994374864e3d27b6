"""The constant tables that the FFT shaders read. Each is worked out in doubles and rounded once."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.runtime import Buffer, Device

__all__ = ["chirp", "roots", "slots", "stages", "turns", "upload"]

_QUARTER_TURNS = np.array([1, -1j, -1, 1j])


def roots(steps: NDArray[Any], period: int) -> NDArray[np.complex128]:
    """exp(-2πi steps / period). Whole quarter turns come off first, so they are exact."""
    fourfold = 4 * (steps % period)
    quarters = (fourfold + period // 2) // period
    rest = np.exp((fourfold - quarters * period) / period * (-0.5j * np.pi))
    result: NDArray[np.complex128] = rest * _QUARTER_TURNS[quarters & 3]
    return result


def upload(device: Device, double: bool, values: NDArray[Any]) -> Buffer:
    return device.buffer(values.astype(np.complex128 if double else np.complex64)).view(None)


@lru_cache(maxsize=128)
def stages(device: Device, double: bool, radices: tuple[int, ...]) -> Buffer:
    """The table of fft/butterflies.h."""
    length, span = math.prod(radices), 1
    parts = [roots(np.arange(length), length)]
    for radix in radices:
        parts.append(roots(np.outer(np.arange(1, radix), np.arange(span)).ravel(), span * radix))
        span *= radix
    return upload(device, double, np.concatenate(parts))


@lru_cache(maxsize=16)
def turns(device: Device, double: bool, length: int, done: int, split: int) -> Buffer:
    """The turns between passes, factored as `Pass::split` describes."""
    points = [*range(split), *range(0, length, split)]
    table = np.empty((len(points), done), np.complex128 if double else np.complex64)
    for row, point in zip(table, points, strict=True):
        row[:] = roots(point * np.arange(done), done * length)
    return device.buffer(table).view(None)


@lru_cache(maxsize=128)
def slots(device: Device, radices: tuple[int, ...]) -> Buffer:
    """Each point's number with its digits reversed."""
    numbers = np.arange(math.prod(radices), dtype=np.uint32)
    return device.buffer(numbers.reshape(radices[::-1]).T.ravel())


def chirp(n: int) -> NDArray[np.complex128]:
    """exp(-πi j² / n) for j below n."""
    return roots(np.arange(n) ** 2, 2 * n)
