"""What the sanitizer costs, against the same kernel on the plain CPU device."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import metalcore as mc
from bench import Result, seconds

_SOURCE = Path(__file__).with_suffix(".metal")
_SIDE = 2048
_MATRIX = 256

_Floats = NDArray[np.float32]
_Case = tuple[str, _Floats, _Floats, tuple[int, ...], tuple[int, ...]]


def _cases() -> Iterator[_Case]:
    """A kernel's name, its input, what it must give, its grid and its threadgroup."""
    image = np.random.default_rng(0).random((_SIDE, _SIDE), np.float32)
    yield "scale", image, 2 * image + 1, (image.size,), (256,)
    padded = np.pad(image, 1, mode="edge")
    around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    yield "stencil", image, around - 4 * image, (_SIDE, _SIDE), (16, 16)
    rows = image.reshape(-1, 256)[:4096]
    yield "tree_sum", rows, rows.sum(axis=1), (rows.size,), (256,)
    yield "simd_sums", image, image.sum(axis=1), (_SIDE * 32,), (128,)
    square = np.ascontiguousarray(image[:_MATRIX, :_MATRIX])
    yield "tiled_square", square, square @ square, (_MATRIX, _MATRIX), (16, 16)


def _runner(device: mc.Device, case: _Case) -> Callable[[], None]:
    name, data, expected, grid, threadgroup = case
    kernel = device.compile(_SOURCE)[name]
    source, target = device.buffer(data), device.buffer(np.zeros_like(expected))

    def run() -> None:
        kernel(source, target, data.shape[1], grid=grid, threadgroup=threadgroup)
        device.synchronize()

    run()
    np.testing.assert_allclose(target.numpy(), expected, rtol=1e-4, atol=1e-5)
    return run


def measure(device: mc.Device) -> Iterator[Result]:
    if device.driver != "cpu":
        return
    for case in _cases():
        plain, checked = (
            seconds(_runner(mc.device("cpu", sanitize=sanitize), case), repeats=5) * 1e3
            for sanitize in (False, True)
        )
        yield Result(f"sanitized {case[0]}", checked, "ms", "the plain run", plain, at_most=30)
