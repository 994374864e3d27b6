"""Fourier transforms beside cuFFT (through CuPy) on CUDA, and beside NumPy elsewhere."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, cupy_for, seconds

# The name, function, shape, dtype, and whether there is a goal.
_CASES = [
    ("fft 64 x 2^20, complex64", "fft", (64, 2**20), np.complex64, True),
    ("fft2 2048^2, complex64", "fft2", (2048, 2048), np.complex64, True),
    ("fft 16 x 2^20, complex128", "fft", (16, 2**20), np.complex128, False),
    ("fft 16384 x 1000, complex64", "fft", (16384, 1000), np.complex64, False),
    ("fft 1024 x 4099, complex64", "fft", (1024, 4099), np.complex64, False),
    ("rfft 4096 x 4096, float32", "rfft", (4096, 4096), np.float32, False),
    ("rfftn 256^3, float32", "rfftn", (256, 256, 256), np.float32, False),
]


def _noise(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A few million random numbers, repeated: drawing them all would take most of the run."""
    parts = np.random.default_rng(0).standard_normal(2**22 + 2, np.finfo(dtype).dtype)
    return np.resize(parts.view(dtype), shape)


def measure(device: mc.Device) -> Iterator[Result]:
    cupy = cupy_for(device)
    for name, function, shape, dtype, has_goal in _CASES:
        host = _noise(shape, dtype)
        ours = partial(getattr(mc.fft, function), mc.asarray(host, device=device))
        if cupy:
            theirs = partial(getattr(cupy.fft, function), cupy.asarray(host))
            expected, got = theirs()[-1].get(), ours()[-1].read()
            peer_time = seconds(theirs, cupy.cuda.Device().synchronize, calls=20)
        else:
            theirs = partial(getattr(np.fft, function), host)
            expected, got = theirs()[-1], ours()[-1].read()
            peer_time = seconds(theirs, repeats=1)
        error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
        if not error < 10 * np.finfo(dtype).eps:
            raise AssertionError(f"{name}: the relative error is {error}")
        time = seconds(ours, device.synchronize, calls=20 if cupy else 1, repeats=5)
        points = math.prod(shape) / 1e9
        goal = (0.6 if cupy else 1.0) if has_goal else None
        peer = "cuFFT" if cupy else "NumPy"
        yield Result(name, points / time, "Gpoint/s", peer, points / peer_time, at_least=goal)
