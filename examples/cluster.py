"""Spreads heat over a plate that two worker processes share, each computing with metalcore.

pip install "dask[array,distributed]" && python cluster.py
"""

from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import metalcore as mc
import metalcore.integrations.dask

SIZE, STEPS = 1024, 4


def diffuse(u: Any) -> Any:
    """One step of the heat equation on a chunk with a halo. It takes NumPy's arrays or ours."""
    result = u.copy()
    result[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return result


def main() -> None:
    start = np.random.default_rng(0).random((SIZE, SIZE))
    expected = start
    for _ in range(STEPS):
        expected = diffuse(np.pad(expected, 1, "wrap"))[1:-1, 1:-1]

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            preload=metalcore.integrations.dask.__name__,
        ) as cluster,
        Client(cluster) as client,
    ):
        plate = da.from_array(start, chunks=SIZE // 2).to_backend("metalcore")
        for _ in range(STEPS):
            plate = plate.map_overlap(diffuse, depth=1, boundary="periodic")
        result, energy = da.compute(plate, (plate**2).sum())
        commands = client.run(lambda: mc.device().counters().commands)

    assert isinstance(result, mc.Array)
    np.testing.assert_allclose(np.asarray(result), expected, rtol=1e-12)
    np.testing.assert_allclose(float(energy), (expected**2).sum(), rtol=1e-12)
    print(f"The plate matches NumPy; its energy is {float(energy):.3f}.")
    print("Device commands on each worker:", *commands.values())


if __name__ == "__main__":
    main()
