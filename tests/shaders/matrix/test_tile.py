"""The 16 x 16 tiles of matrix/tile.h, against NumPy."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

SOURCE = Path(__file__).with_name("tile.metal")


@pytest.mark.parametrize("stride", [16, 19, 24])
def test_tiles_multiply_from_either_memory_in_either_orientation(device, stride):
    rng = np.random.default_rng(0)
    types = np.float16, ml_dtypes.bfloat16, np.float32
    operands = [rng.normal(size=(32, stride)).astype(dtype) for dtype in types]
    out = np.zeros((3, 4, 16, 16), np.float32)
    device.compile(SOURCE)["products"](
        *operands, out, stride, groups=1, threadgroup=32, threadgroup_memory=128 * stride
    )
    for operand, result in zip(operands, out, strict=True):
        a, b = operand[:, :16].astype(np.float64).reshape(2, 16, 16)
        expected = 1 + np.cumsum([a @ b, a.T @ b.T, a @ b.T, a.T @ b], axis=0)
        expected[3] = expected[3].T.copy()
        np.testing.assert_allclose(result, expected, rtol=0, atol=5e-5, err_msg=str(operand.dtype))


def test_lanes_know_their_elements_and_a_sum_becomes_an_operand(device):
    values = np.random.default_rng(0).integers(-3, 4, (2, 16, 16)).astype(np.float16)
    weights, out = np.zeros((16, 16), np.float16), np.zeros((16, 16), np.float32)
    totals = np.zeros(16, np.float32)
    device.compile(SOURCE)["elements"](values, weights, out, totals, groups=1, threadgroup=32)
    a, b = values.astype(np.float64)
    expected = np.tril(a @ b - (a @ b).max(axis=1, keepdims=True))
    np.testing.assert_array_equal(weights, expected)
    np.testing.assert_array_equal(totals, expected.sum(axis=1))
    np.testing.assert_array_equal(out, expected @ b)
