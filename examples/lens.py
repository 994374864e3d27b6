"""Focuses a beam of light with a glass rod, by the `fdtd` package on metalcore, and saves a picture.

pip install fdtd pillow && python lens.py
"""

import argparse
from pathlib import Path

import fdtd
import numpy as np
from PIL import Image

import metalcore as mc
from metalcore.integrations.fdtd import register

WIDTH, HEIGHT, CENTRE, RADIUS, BORDER, PERIODS = 16, 10, 6, 3, 0.6, 24  # In wavelengths.
WAVELENGTH, SPEED_OF_LIGHT = 1550e-9, 299_792_458.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resolution", type=int, default=16, help="cells in a wavelength")
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float64")
    parser.add_argument("--out", type=Path, default=Path("lens.png"))
    args = parser.parse_args()

    cells = args.resolution
    width, height, border = WIDTH * cells, HEIGHT * cells, round(BORDER * cells)
    x, y = np.ogrid[:width, :height]
    from_surface = np.hypot(x - CENTRE * cells, y - height / 2) - RADIUS * cells
    permittivity = np.where(from_surface < 0, 1.5**2, 1.0)[:, :, None]
    period = WAVELENGTH / SPEED_OF_LIGHT

    register(args.dtype)  # The rest is as it would be on NumPy.
    grid = fdtd.Grid((width, height, 1), WAVELENGTH / cells, permittivity)
    for side in (slice(None, border), slice(-border, None)):
        grid[side, :, :], grid[:, side, :] = fdtd.PML(), fdtd.PML()
    grid[2 * border, border : height - border + 1, 0] = fdtd.LineSource(period=period)
    grid.run(PERIODS * period, progress_bar=False)

    field = np.asarray(grid.E[:, :, 0, 2]).T
    level = field / np.abs(field).max(initial=1e-30)
    red, blue = np.clip(1.5 * level, 0, 1), np.clip(-1.5 * level, 0, 1)
    pixels = 1 - np.stack([blue, red + blue, red], axis=-1)
    pixels[np.abs(from_surface.T) < 0.5] = 0.3
    picture = Image.fromarray((255 * pixels).astype(np.uint8))
    picture.resize((60 * WIDTH, 60 * HEIGHT), Image.Resampling.BICUBIC).save(args.out)
    row, column = np.unravel_index(np.abs(field).argmax(), field.shape)
    print(f"{grid.time_steps_passed} steps on {mc.device().name}, saved as {args.out}.")
    print(f"The focus is at x={column / cells:.2f}, y={row / cells:.2f} wavelengths.")


if __name__ == "__main__":
    main()
