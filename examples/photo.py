"""Resizes, sharpens and vignettes a photo with the textures of photo.metal, and writes a PNG."""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import metalcore as mc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: a fractal")
    parser.add_argument("--scale", type=float, default=1.5)
    parser.add_argument("--sharpen", type=float, default=1.0)
    parser.add_argument("--vignette", type=float, default=0.8)
    parser.add_argument("--out", type=Path, default=Path("photo.png"))
    args = parser.parse_args()
    device = mc.device()
    develop = device.compile(Path(__file__).with_suffix(".metal"))["develop"]
    try:
        image = (
            ImageOps.exif_transpose(Image.open(args.photo))
            if args.photo
            else Image.effect_mandelbrot((640, 480), (-2.2, -1.2, 1, 1.2), 100)
        )
        width, height = (round(side * args.scale) for side in image.size)
        photo = device.texture(np.asarray(image.convert("RGBA")), "rgba8unorm_srgb")
        result = device.texture((height, width), "rgba8unorm_srgb")
    except (OSError, ValueError) as error:
        sys.exit(f"photo: {error}")

    develop(photo, result, args.sharpen, args.vignette, grid=(width, height))
    Image.fromarray(result.numpy()).save(args.out, "PNG")
    print(f"Wrote {args.out}, {width} x {height} pixels, on {device.name}")


if __name__ == "__main__":
    main()
