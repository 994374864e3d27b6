"""Two outside FDTD solvers, unmodified, in float64, beside their own fastest backend on this hardware."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, cupy_for, optional, seconds, torch_for

_CHECKED_STEPS = 4


def _prismo_scene(prismo: Any, n: int) -> tuple[Callable[[], None], Any]:
    size = (n - 4.5) * 1e-7
    simulation = prismo.Simulation((size,) * 3, 1e7, pml_layers=2)
    rod = np.zeros(simulation.grid.dimensions)
    assert rod.size == n**3
    rod[n // 2 : n // 2 + 4, n // 3 : 2 * n // 3] = 1
    materials = {"eps_rel": 1 + 3 * rod, "sigma_e": 2e3 * rod}
    simulation.solver = prismo.FDTDSolver(simulation.grid, simulation.dt, materials)
    simulation.add_source(prismo.ElectricDipole((size / 2,) * 3, "z", 2e14, pulse_width=1e-15))
    return simulation.step, simulation.fields.Ez


def _fdtd_scene(fdtd: Any, n: int) -> tuple[Callable[[], None], Any]:
    grid = fdtd.Grid((n, n, n))
    for side in (slice(None, 10), slice(-10, None)):
        grid[side, :, :], grid[:, side, :], grid[:, :, side] = fdtd.PML(), fdtd.PML(), fdtd.PML()
    grid[n // 3 : n // 2, n // 3 : n // 2, n // 3 : n // 2] = fdtd.Object(permittivity=2.25)
    grid[n // 2, n // 2, n // 2] = fdtd.PointSource(period=12)
    return grid.step, grid.E


def _compare(
    name: str,
    package: Any,
    scene: Any,
    install: Callable[[], object],
    backends: dict[str, Callable[[], object]],
    device: mc.Device,
) -> Iterator[Result]:
    """`backends` are the package's own on this hardware, each with its way to wait."""
    for n in (48, 96):
        package.set_backend("numpy")
        step, expected = scene(package, n)
        install()
        ours, got = scene(package, n)
        for _ in range(_CHECKED_STEPS):
            step(), ours()
        np.testing.assert_allclose(got.read(), expected, 0, 1e-12 * abs(expected).max())
        calls, cells = 20 if "gpu" in device.features else 2, n**3 / 1e6
        seconds(ours, device.synchronize, calls=calls, repeats=3)
        rate, rates = cells / seconds(ours, device.synchronize, calls=calls, repeats=5), {}
        for backend, wait in backends.items():
            package.set_backend(backend)
            rates[backend] = cells / seconds(scene(package, n)[0], wait, calls=calls, repeats=5)
        best = max(rates, key=rates.__getitem__)
        yield Result(f"{name} step, {n}³", rate, "Mcells/s", f"its {best} backend", rates[best])
    package.set_backend("numpy")


def measure(device: mc.Device) -> Iterator[Result]:
    on_host: dict[str, Callable[[], object]] = {"numpy": lambda: None}
    if prismo := optional("prismo"):
        from metalcore.integrations.prismo import register

        cupy = cupy_for(device)
        own: dict[str, Callable[[], object]]
        own = {"cupy": cupy.cuda.Device().synchronize} if cupy else on_host
        yield from _compare("prismo", prismo, _prismo_scene, lambda: register(device), own, device)
    peer = torch_for(device)
    try:
        if fdtd := optional("fdtd"):
            from metalcore.integrations.fdtd import register as install

            own = on_host
            if peer:
                peer.torch.set_default_dtype(peer.torch.float64)
                cuda = device.driver == "cuda"
                own = {"torch.cuda": peer.wait} if cuda else own | {"torch": lambda: None}
            ours = partial(install, device=device)
            yield from _compare("fdtd", fdtd, _fdtd_scene, ours, own, device)
    finally:
        if peer:  # Importing fdtd changes these for every other benchmark.
            peer.torch.set_default_dtype(peer.torch.float32)
            peer.torch.set_grad_enabled(True)
