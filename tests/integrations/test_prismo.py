"""prismo, unmodified, against its own NumPy backend. The `metal` device has emulated doubles."""

import numpy as np
import pytest

import metalcore as mc

prismo = pytest.importorskip("prismo")
from metalcore.integrations.prismo import MetalBackend, register  # noqa: E402

COMPONENTS = ("Ex", "Ey", "Ez", "Hx", "Hy", "Hz")
FREQUENCY, CELL = 2e14, 1e-7


@pytest.fixture(autouse=True)
def _numpy_is_current_afterwards():
    yield
    prismo.set_backend("numpy")


def simulate(cells, steps):
    """A pulse, a lossy rod and a monitor on a line, with the current backend."""
    size = CELL * np.array(cells)
    simulation = prismo.Simulation(tuple(size), 1 / CELL, pml_layers=2)
    rod = np.zeros(simulation.grid.dimensions)
    rod[3:6, 4:7] = 1
    materials = {"eps_rel": 1 + 3 * rod, "sigma_e": 2e3 * rod}
    simulation.solver = prismo.FDTDSolver(simulation.grid, simulation.dt, materials)
    centre = tuple(size / 2)
    simulation.add_source(prismo.ElectricDipole(centre, "z", FREQUENCY, pulse_width=1e-15))
    monitor = prismo.FieldMonitor(
        centre, (size[0] / 2, 0, 0), ["Ez"], time_domain=True, frequencies=[FREQUENCY]
    )
    simulation.add_monitor(monitor)
    for _ in range(steps):
        simulation.step()
    fields = simulation.fields
    return {
        "E": np.concat([np.asarray(fields[name]).ravel() for name in COMPONENTS[:3]]),
        "H": np.concat([np.asarray(fields[name]).ravel() for name in COMPONENTS[3:]]),
        "energy": float(fields.get_field_energy()),
        "series": monitor.get_time_data("Ez")[1],
        "spectrum": monitor.get_frequency_data("Ez", FREQUENCY),
    }, fields


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize(
    ("cells", "steps"),
    [
        ((8, 9, 7), 12),
        pytest.param((12, 10, 0), 12, marks=pytest.mark.exhaustive),
        pytest.param((44, 44, 44), 40, marks=pytest.mark.exhaustive),
    ],
)
def test_a_simulation_matches_numpy(device, assert_close, cells, steps):
    expected, _ = simulate(cells, steps)
    register(device)
    got, fields = simulate(cells, steps)
    assert isinstance(fields.Ez, mc.Array) and fields.Ez.device is device
    for name in expected:
        assert_close(got[name], expected[name])


@pytest.mark.devices("cpu", "cuda")
def test_every_operation_matches_numpys_backend(device, assert_close):
    ours, theirs = MetalBackend(device), prismo.get_backend("numpy")
    x = np.random.default_rng(0).random((4, 4)).tolist()
    calls = [(name, x) for name in ("array", "copy", "sqrt", "exp", "sin", "cos", "abs")]
    calls += [(name, x, 0) for name in ("sum", "max", "min", "mean")]
    calls += [(name, x) for name in ("fft", "ifft", "fft2", "ifft2")]
    calls += [("dot", x, x), ("matmul", x, x), ("where", [1, 0], 0.1, 0.2), ("ones", (2, 3))]
    for name, *arguments in calls:
        got = getattr(ours, name)(*arguments)
        assert got.device is device
        assert_close(ours.to_numpy(got), getattr(theirs, name)(*arguments))
    for name in ("float32", "float64", "complex64", "complex128", "int32", "int64", "pi"):
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("unified", [True, False])
def test_memory_is_shared_only_if_asked(device, unified):
    backend = MetalBackend(device, use_unified_memory=unified)
    x = backend.zeros((3,))
    assert x.dtype == backend.empty(2).dtype == np.float64
    assert backend.asarray(x) is x
    copy = backend.copy(x)
    backend.to_numpy(x)[0] = 5
    assert x.tolist() == [5 if unified and "unified_memory" in device.features else 0, 0, 0]
    assert copy.tolist() == [0, 0, 0]
    backend.synchronize()
    assert backend.get_memory_info()["used_bytes"] >= x.nbytes


@pytest.mark.devices("cpu")
def test_register_adds_a_name(default):
    backend = register()
    register()
    assert isinstance(backend, prismo.Backend) and backend.device is default
    assert prismo.list_available_backends().count("metal") == 1
    assert prismo.set_backend("numpy").name == "numpy"
    assert prismo.get_backend("metal") is prismo.get_backend()
    assert isinstance(prismo.get_backend(), MetalBackend) and not backend.is_gpu
    with pytest.raises(ValueError, match=r"device_id from 0 to \d, got 99"):
        MetalBackend(device_id=99)
