"""Two outside FDTD solvers, unmodified, in float64, against their own NumPy backends."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, optional, seconds


def _import_fdtd() -> Any:
    """If it finds PyTorch, it changes its default dtype for every other benchmark."""
    optional("scipy.signal")  # Which it imports, and which must not see the None.
    modules: dict[str, Any] = sys.modules
    torch, modules["torch"] = modules.get("torch"), None
    try:
        return optional("fdtd")
    finally:
        del modules["torch"]
        if torch:
            modules["torch"] = torch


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
    name: str, package: Any, scene: Any, install: Callable[[], object], device: mc.Device
) -> Iterator[Result]:
    for n, repeats in ((48, 5), (96, 3)):
        package.set_backend("numpy")
        step, expected = scene(package, n)
        theirs = seconds(step, repeats=repeats)
        install()
        step, got = scene(package, n)
        seconds(step, device.synchronize, repeats=repeats)
        np.testing.assert_allclose(got.read(), expected, 0, 1e-12 * abs(expected).max())
        ours = seconds(step, device.synchronize, calls=5, repeats=repeats)
        cells = n**3 / 1e6
        yield Result(f"{name} step, {n}³", cells / ours, "Mcells/s", "NumPy", cells / theirs)
    package.set_backend("numpy")


def measure(device: mc.Device) -> Iterator[Result]:
    if prismo := optional("prismo"):
        from metalcore.integrations.prismo import register

        yield from _compare("prismo", prismo, _prismo_scene, lambda: register(device), device)
    if fdtd := _import_fdtd():
        from metalcore.integrations.fdtd import register as install

        yield from _compare("fdtd", fdtd, _fdtd_scene, lambda: install(device=device), device)
