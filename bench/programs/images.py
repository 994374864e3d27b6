"""Image filters."""

from typing import Any

import numpy as np

from bench.programs.program import Noise, Program, program


@program
def unsharp_mask(gpu: bool) -> Program:
    taps = [1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16]

    def step(xp: Any, image: Any) -> list[Any]:
        height, width, _ = image.shape
        p = xp.pad(image, [(2, 2), (2, 2), (0, 0)])
        down: Any = sum(tap * p[i : i + height] for i, tap in enumerate(taps))
        blurred = sum(tap * down[:, i : i + width] for i, tap in enumerate(taps))
        return [xp.clip(2.5 * image - 1.5 * blurred, 0, 1)]

    return Program(step, [Noise()(*((2160, 3840) if gpu else (540, 960)), 3)])


@program
def harris_corners(gpu: bool) -> Program:
    def box(x: Any) -> Any:
        rows = x[:-2] + x[1:-1] + x[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    def step(xp: Any, image: Any) -> list[Any]:
        across, down = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
        gx = across[:-2] + 2 * across[1:-1] + across[2:]
        gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
        xx, yy, xy = box(gx * gx), box(gy * gy), box(gx * gy)
        return [xx * yy - xy * xy - 0.04 * (xx + yy) ** 2]

    n = 4096 if gpu else 1024
    return Program(step, [Noise()(n, n)])


@program
def grey_thumbnails(gpu: bool) -> Program:
    def step(xp: Any, pixels: Any, weights: Any) -> list[Any]:
        count, height, width, _ = pixels.shape
        grey = ((xp.astype(pixels, xp.float32) / 255) ** 2.2 * weights).sum(3)
        return [grey.reshape(count, height // 2, 2, width // 2, 2).mean((2, 4))]

    pixels = Noise().indices(256, 64 if gpu else 2, 512, 512, 3).astype(np.uint8)
    return Program(step, [pixels, np.array([0.2126, 0.7152, 0.0722], np.float32)])
