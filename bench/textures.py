"""Filters of a 4K image of RGBA bytes as a texture, against the same work on buffers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import metalcore as mc
from bench import Result

_WIDTH, _HEIGHT = 3840, 2160
_CHECKED_ROWS = 64


def _blurred(image: NDArray[np.uint8]) -> NDArray[Any]:
    padded = np.pad(image[: _CHECKED_ROWS + 2], [(2, 0), (2, 2), (0, 0)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (0, 1))
    return np.asarray(windows.mean((-2, -1)))


def _resized(image: NDArray[Any], step: float, width: int) -> NDArray[Any]:
    for axis, count in ((0, _CHECKED_ROWS), (1, width)):
        at = np.clip((np.arange(count) + 0.5) * step - 0.5, 0, image.shape[axis] - 1)
        below = at.astype(int)
        above = np.minimum(below + 1, image.shape[axis] - 1)
        weight = (at - below).reshape(-1, *(1,) * (2 - axis))
        image = image.take(below, axis) * (1 - weight) + image.take(above, axis) * weight
    return image


def measure(device: mc.Device) -> Iterator[Result]:
    library = device.compile(Path(__file__).with_suffix(".metal"))
    image = np.random.default_rng(0).integers(0, 256, (_HEIGHT, _WIDTH, 4), np.uint8)
    texture, buffer = device.texture(image), device.buffer(image)
    size, step = (_WIDTH, _HEIGHT), (1.5, 1.5)
    cases: list[tuple[str, str, tuple[int, int], list[object], list[object]]] = [
        ("bilinear resize to 1440p", "resize", (2560, 1440), [step], [step, size, 2560]),
        ("5 x 5 blur", "blur", size, [], [size]),
    ]
    for title, name, grid, for_texture, for_buffer in cases:
        shape = grid[1], grid[0], 4
        expected = _blurred(image) if name == "blur" else _resized(image, step[0], grid[0])
        results = device.texture(shape, "rgba8unorm"), device.empty(shape, np.uint8)
        calls = [
            (library[f"{name}_texture"], [texture, results[0], *for_texture]),
            (library[f"{name}_buffer"], [buffer, results[1], *for_buffer]),
        ]
        # In turns, so that a change in the machine's load falls on both.
        times = [
            [kernel.benchmark(*args, grid=grid, warmup=1, repeats=3) for kernel, args in calls]
            for _ in range(5)
        ]
        for result in results:
            np.testing.assert_allclose(result.numpy()[:_CHECKED_ROWS], expected, atol=0.51)
        ours, theirs = grid[0] * grid[1] / np.min(times, axis=0) / 1e9
        yield Result(f"4K texture: {title}", ours, "Gpixel/s", "buffers", theirs, at_least=0.7)
