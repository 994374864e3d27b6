"""`fdtd`, unmodified, against the gradient of its PyTorch backend."""

import pytest

# In a process of its own, since `fdtd` changes PyTorch's defaults.
SCRIPT = """
import fdtd, torch
from metalcore.integrations.fdtd import register

def energy(inverse):
    grid = fdtd.Grid((10, 11, 1))
    for side in (slice(None, 2), slice(-2, None)):
        grid[side, :, :], grid[:, side, :] = fdtd.PML(), fdtd.PML()
    grid[3, 4, 0] = fdtd.PointSource(period=8)
    grid[6, 3:8, 0] = fdtd.LineDetector(name="detector")
    grid[3:8, 3:8, 0] = fdtd.Object(permittivity=1.0, name="part")
    grid.part.inverse_permittivity = inverse
    grid.run(12, progress_bar=False)
    return (grid.E**2).sum() + sum((e**2).sum() for e in grid.detector.E)

start = np.random.default_rng(0).uniform(0.4, 1, (5, 5, 1, 3))
fdtd.set_backend("torch.float64")
with torch.enable_grad():
    given = torch.tensor(start, requires_grad=True)
    expected = torch.autograd.grad(energy(given), given)[0].numpy()
register()
found = mc.grad(energy)(mc.asarray(start)).read()
print(abs(found - expected).max() / abs(expected).max())
"""


@pytest.mark.exhaustive
@pytest.mark.devices("cpu", "cuda")
def test_the_gradient_is_that_of_the_pytorch_backend(device, fdtd, run_python):
    pytest.importorskip("torch")
    assert float(run_python(SCRIPT, timeout=500, METALCORE_DEVICE=device.id).stdout) < 1e-10
