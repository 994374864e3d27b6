"""Solves the guided modes of a glass ridge, in the scalar approximation, and draws them.

The field is expanded in the sines of a box, which makes a small symmetric eigenproblem.
"""

import argparse

from matplotlib.figure import Figure

import metalcore as np

WAVELENGTH, BOX, CLADDING, CORE = 1.55, 16.0, 1.444, 1.5  # Lengths in micrometres.
WIDTH, HEIGHT = 6.0, 3.0
POINTS, SINES = 128, 20


def modes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest effective indices, and their fields."""
    x = (np.arange(POINTS) + 0.5) * BOX / POINTS - BOX / 2
    index = np.where((abs(x)[:, None] < HEIGHT / 2) & (abs(x) < WIDTH / 2), CORE, CLADDING)
    waves = np.arange(1, SINES + 1) * np.pi / BOX
    sines = np.sin(np.outer(waves, x + BOX / 2)) * np.sqrt(2 / POINTS)
    coupling = np.einsum("ay,by,yx,cx,dx->acbd", sines, sines, index**2, sines, sines)
    bending = np.add.outer(waves**2, waves**2) * (WAVELENGTH / (2 * np.pi)) ** 2
    squares, vectors = np.linalg.eigh(coupling.reshape(SINES**2, -1) - np.diagflat(bending))
    weights = vectors[:, ::-1][:, :count].reshape(SINES, SINES, count)
    return np.sqrt(squares[::-1][:count]), np.einsum("acm,ay,cx->myx", weights, sines, sines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="modes.png")
    out = parser.parse_args().out
    indices, fields = modes(3)
    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, index, field in zip(figure.subplots(1, 3), indices.tolist(), fields, strict=True):
        peak = float(abs(field).max())
        axes.imshow(field, cmap="RdBu", vmin=-peak, vmax=peak, extent=(-BOX / 2, BOX / 2) * 2)
        axes.set(title=f"n = {index:.5f}", xlabel="µm")
        print(f"{index:.5f}")
    figure.savefig(out)


if __name__ == "__main__":
    main()
