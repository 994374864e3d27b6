"""Blurs an image with blur.metal, checks the result against NumPy and writes a PNG."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import metalcore as mc

TILE = 16


def zone_plate(height: int = 600, width: int = 800) -> NDArray[np.uint8]:
    """Rings that narrow outwards, so that a blur shows as the radius where they fade."""
    y, x = np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]
    phase = (x * x + y * y)[..., None] / 700 + [0, 2, 4]
    return np.dstack([127.5 + 127.5 * np.cos(phase), np.full((height, width), 255)]).astype(
        np.uint8
    )


def blur_with_numpy(image: NDArray[np.uint8], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    radius = len(weights) // 2
    result = np.pad(image, [(radius, radius)] * 2 + [(0, 0)], "edge").astype(np.float32)
    for axis in (1, 0):
        result = np.lib.stride_tricks.sliding_window_view(result, len(weights), axis) @ weights
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: a test pattern")
    parser.add_argument("--radius", type=int, default=8, choices=range(1, 25), metavar="1..24")
    parser.add_argument("--out", type=Path, default=Path("blur.png"))
    args = parser.parse_args()
    try:
        opened = args.image and ImageOps.exif_transpose(Image.open(args.image)).convert("RGBA")
    except OSError as error:
        sys.exit(f"blur: expected an image file: {error}")
    image = np.asarray(opened) if opened else zone_plate()
    height, width, _ = image.shape
    weights = np.exp(-2 * np.linspace(-1.5, 1.5, 2 * args.radius + 1, dtype=np.float32) ** 2)
    weights /= weights.sum()

    device = mc.device()
    source = Path(__file__).with_suffix(".metal")
    blur = device.compile(source, defines={"RADIUS": args.radius})["blur"]
    blurred = np.empty(image.shape, np.uint8)
    groups = (-(-width // TILE), -(-height // TILE))
    start = time.perf_counter()
    blur(image, blurred, weights, (width, height), groups=groups, threadgroup=(TILE, TILE))
    elapsed = time.perf_counter() - start

    worst = np.abs(blurred - blur_with_numpy(image, weights)).max()
    if worst > 0.501:
        sys.exit(f"blur: expected NumPy's result to within rounding, got a difference of {worst}")
    Image.fromarray(blurred).save(args.out, "PNG")
    print(f"Blurred {width} x {height} pixels on {device.name} in {elapsed * 1e3:.1f} ms.")
    print(f"It matches NumPy. Wrote {args.out}")


if __name__ == "__main__":
    main()
