from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def kernels_path():
    return Path(__file__).with_name("kernels.metal")


@pytest.fixture(scope="session")
def lib(device, kernels_path):
    return device.compile(kernels_path)


@pytest.fixture
def floats(device):
    """Makes a float32 buffer."""
    return lambda values, **options: device.buffer(np.array(values, np.float32), **options)


@pytest.fixture
def limits_restored(device):
    before = device.memory()
    yield
    device.set_memory_limit(before.limit)
    device.set_cache_limit(before.cache_limit)
    device.trim()
