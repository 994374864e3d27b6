"""Exports a step of the heat equation for heat.c."""

import argparse
from pathlib import Path

import numpy as np

import metalcore as mc


def step(plate: mc.Array, rate: mc.Array) -> mc.Array:
    """The edges stay cold. `plate` is updated in place, which makes it the program's state."""
    around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
    plate[1:-1, 1:-1] += rate * (around - 4 * plate[1:-1, 1:-1])
    return plate.max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["apple", "cuda", "cpu"], help="default: this machine")
    parser.add_argument("--out", type=Path, default=Path("heat.mcx"))
    args = parser.parse_args()

    plate = np.zeros((128, 128), np.float32)
    plate[56:72, 56:72] = 100
    mc.export(step, args.out, plate, np.float32(0.2), target=args.target)


if __name__ == "__main__":
    main()
