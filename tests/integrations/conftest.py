import sys

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import assert_within


@pytest.fixture(scope="session")
def fdtd():
    pytest.importorskip("scipy.signal")  # Which `fdtd` imports, and which must not see the None.
    # If it finds PyTorch, it changes its default dtype and turns gradients off for every test.
    torch, sys.modules["torch"] = sys.modules.get("torch"), None
    try:
        return pytest.importorskip("fdtd")
    finally:
        del sys.modules["torch"]
        if torch:
            sys.modules["torch"] = torch


@pytest.fixture
def default(device):
    mc.set_default_device(device)
    yield device
    mc.set_default_device(None)


@pytest.fixture
def assert_close():
    """Compares with NumPy's result, relative to its largest value."""

    def compare(got, expected, tolerance=1e-12):
        assert 0 < np.abs(np.asarray(expected)).max() < np.inf
        assert_within(got, expected, tolerance)

    return compare
