import numpy as np
import pytest
import torch

from harness.operands import upload, values


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def draw(device, rng):
    """Makes random values as an array of ours and, exactly the same, as a float64 tensor."""

    def make(shape, dtype=np.float32, layout="plain", on=device):
        host = values(rng, shape, dtype)
        return upload(host, on, layout), torch.from_numpy(host.astype(np.float64))

    return make


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield
