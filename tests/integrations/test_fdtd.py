"""`fdtd`, unmodified, against its own NumPy backend. The `metal` device has emulated doubles."""

import numpy as np
import pytest

import metalcore as mc


@pytest.fixture
def register(fdtd):
    from metalcore.integrations.fdtd import register

    yield register
    fdtd.set_backend("numpy")


def absorbing_box(fdtd, n):
    grid = fdtd.Grid((n, n + 1, n + 2))
    edge = n // 4
    for side in (slice(None, edge), slice(-edge, None)):
        grid[side, :, :], grid[:, side, :], grid[:, :, side] = fdtd.PML(), fdtd.PML(), fdtd.PML()
    middle = n // 2
    grid[edge:middle, edge:middle, edge:middle] = fdtd.Object(permittivity=2.25)
    grid[middle, middle, middle] = fdtd.PointSource(period=12)
    grid[edge:-edge, middle, middle] = fdtd.LineDetector(name="detector")
    return grid


def every_other_part(fdtd, n):
    grid = fdtd.Grid((n, n, n), permittivity=np.random.default_rng(0).uniform(1, 2, (n, n, n)))
    grid[0, :, :], grid[:, :3, :] = fdtd.PeriodicBoundary(), fdtd.PML()
    grid[1:3, 4:6, 1:3] = fdtd.AbsorbingObject(permittivity=2.0, conductivity=1e3)
    grid[4:6, 4:6, 4:6] = fdtd.AnisotropicObject(permittivity=np.array([1.5, 2, 3]))
    grid[2:8, 7, 2:8] = fdtd.PlaneSource(period=15)
    grid[2:8, 4:9, 8] = fdtd.LineSource(period=9, pulse=True)
    grid[2:8, 6, 5] = fdtd.LineDetector(name="detector")
    return grid


def complex_medium(fdtd, n):
    grid = absorbing_box(fdtd, n)
    grid[6:8, 6:8, 3:5] = fdtd.Object(permittivity=2 + 0.1j)
    return grid


def results(grid, steps):
    grid.run(steps, progress_bar=False)
    return grid.E, grid.H, np.array(grid.detector.detector_values()["E"])


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize(
    ("scene", "n", "steps"),
    [
        (absorbing_box, 12, 20),
        pytest.param(every_other_part, 10, 20, marks=pytest.mark.exhaustive),
        pytest.param(complex_medium, 12, 20, marks=pytest.mark.exhaustive),
        pytest.param(absorbing_box, 48, 200, marks=pytest.mark.exhaustive),
    ],
)
def test_a_simulation_matches_numpy(device, fdtd, register, assert_close, scene, n, steps):
    expected = results(scene(fdtd, n), steps)
    register(device=device)
    grid = scene(fdtd, n)
    got = results(grid, steps)
    for array in (grid.E, grid.boundaries[-1].phi_E):
        assert isinstance(array, mc.Array) and array.device is device
    for ours, theirs in zip(got, expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.devices("cpu", "cuda")
def test_the_operations_that_a_plain_run_leaves_out(device, fdtd, register, assert_close):
    def outputs(bd):
        x = bd.array(np.random.default_rng(0).random((2, 3, 3)))
        wave = bd.pad(x[0, 0], (0, 1), "edge")
        quotient = bd.divide(wave, wave[::-1], out=bd.zeros_like(wave), where=wave != wave[0])
        assert bd.is_complex(bd.complex(x)) and not bd.is_complex(x)
        return [bd.numpy(y) for y in (bd.bmm(x, x), bd.fft(wave), bd.fftfreq(4, d=0.1), quotient)]

    expected = outputs(fdtd.backend)
    register(device=device)
    for ours, theirs in zip(outputs(fdtd.backend), expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.devices("cpu")
def test_precision_is_chosen_and_numpy_comes_back(device, fdtd, register):
    register(np.float32, device)
    assert fdtd.backend.zeros(3, dtype=float).dtype == fdtd.backend.array(0.5).dtype == np.float32
    assert fdtd.backend.arange(3).dtype == np.int64
    with pytest.raises(ValueError, match="float32 or float64, got int32"):
        register(np.int32)
    fdtd.set_backend("numpy")
    assert type(fdtd.Grid((2, 2, 2)).E) is np.ndarray
