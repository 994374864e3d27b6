"""Designs a flat lens by the gradient of an FDTD simulation, and draws it with its field.

pip install matplotlib tqdm && python design.py
"""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

import metalcore as mc
from metalcore import optim

WIDTH, HEIGHT, BORDER, WAVELENGTH, COURANT = 130, 110, 15, 16, 0.5  # In cells.
PERIOD, STEPS = round(WAVELENGTH / COURANT), 400
SLAB, FOCUS, DENSEST = np.s_[35:55, 20:90], (90, 65), 4.0


def absorption(size: int, shift: float) -> mc.Array:
    """What a perfectly matched layer at both ends of an axis leaves of a field after a step."""
    depth = np.maximum(abs(np.arange(size) + shift - (size - 1) / 2) - (size / 2 - BORDER), 0)
    return mc.asarray(np.exp(-0.5 * (depth / BORDER) ** 3), mc.float32)


def simulate(density: mc.Array) -> tuple[mc.Array, mc.Array]:
    """The intensity at the focus in the last two periods, and the last electric field."""
    permittivity = mc.ones((WIDTH, HEIGHT), mc.float32)
    permittivity[SLAB] = 1 + (DENSEST - 1) * density
    speed = COURANT / permittivity
    decay_x, decay_y = absorption(WIDTH, 0)[:, None], absorption(HEIGHT, 0)
    between_x, between_y = absorption(WIDTH, 0.5)[:, None], absorption(HEIGHT, 0.5)

    def step(fields: list[mc.Array], drive: mc.Array) -> Any:
        ezx, ezy, hx, hy = fields  # The electric field is split, as Berenger's layer needs.
        ez = ezx + ezy
        hx *= between_y
        hy *= between_x
        hx[:, :-1] -= COURANT * (ez[:, 1:] - ez[:, :-1])
        hy[:-1] += COURANT * (ez[1:] - ez[:-1])
        ezx *= decay_x
        ezy *= decay_y
        ezx[1:] += speed[1:] * (hy[1:] - hy[:-1])
        ezy[:, 1:] -= speed[:, 1:] * (hx[:, 1:] - hx[:, :-1])
        ezx[BORDER + 5] += drive
        return fields, ezx[FOCUS] + ezy[FOCUS]

    periods = np.arange(STEPS, dtype=np.float32) / PERIOD
    drive = np.sin(2 * math.pi * periods) * np.minimum(periods / 2, 1)
    fields, probe = mc.scan(step, [mc.zeros_like(speed) for _ in range(4)], drive)
    return 2 * (probe[-2 * PERIOD :] ** 2).mean(), fields[0] + fields[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("design.png"))
    args = parser.parse_args()

    density = mc.full(np.empty((WIDTH, HEIGHT))[SLAB].shape, 0.5, mc.float32)
    optimizer, history = optim.Adam(density, lr=0.05), []
    for _ in (progress := trange(args.iterations)):
        (intensity, _), slope = mc.value_and_grad(simulate, has_aux=True)(density)
        optimizer.step(-slope)
        density[...] = density.clip(0, 1)
        history.append(intensity.item())
        progress.set_postfix(intensity=history[-1])

    intensity, field = simulate(density)
    history.append(intensity.item())
    figure = Figure((11, 3.5), layout="constrained")
    lens, light, curve = figure.subplots(1, 3, width_ratios=(1, 3, 3))
    lens.imshow(density.read().T, cmap="gray_r", vmin=0, vmax=1)
    peak = abs(field).max().item()
    light.imshow(field.read().T, cmap="RdBu", vmin=-peak, vmax=peak)
    light.plot(*FOCUS, "k+")
    curve.plot(history)
    lens.set(title="Density")
    light.set(title="Electric field")
    curve.set(xlabel="iteration", ylabel="intensity at the focus")
    figure.savefig(args.out)
    print(f"The focus is {history[-1] / history[0]:.1f} times as bright. Saved as {args.out}.")


if __name__ == "__main__":
    main()
