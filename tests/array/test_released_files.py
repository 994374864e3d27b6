"""The files in released/, which commit ec81bb4 wrote."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same

FOLDER = Path(__file__).with_name("released")
COUNTS = np.arange(6).reshape(2, 3)
VIEW = COUNTS.astype("f4").T[::-1]
DTYPES = [
    "bool",
    "int8",
    "uint16",
    "int32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
]


def assert_each_dtype(arrays, names):
    assert sorted(arrays) == sorted(names)
    for name in names:
        expected = COUNTS.astype(getattr(mc, name))
        assert arrays[name].dtype == expected.dtype
        assert arrays[name].read().tobytes() == expected.tobytes()


def test_npy():
    same(mc.load(FOLDER / "view.npy"), VIEW)


def test_safetensors():
    pytest.importorskip("safetensors")
    assert_each_dtype(mc.load(FOLDER / "arrays.safetensors"), DTYPES)


def test_pickled_arrays():
    arrays = pickle.loads((FOLDER / "arrays.pickle").read_bytes())
    same(arrays.pop("view"), VIEW)
    assert_each_dtype(arrays, [*DTYPES, "complex128"])


def test_a_pickled_model():
    """A `Linear` with `COUNTS` for weights, and a `ReLU`."""
    model = pickle.loads((FOLDER / "model.pickle").read_bytes())
    x = np.float32([[1, 2, 3], [90, 80, 70]])
    expected = np.maximum(x @ COUNTS.T + [-100, 1], 0).astype("f4")
    same(model(mc.asarray(x, device="cpu")), expected)
