"""Matrix products, convolution, pooling and attention."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

from metalcore import nn
from metalcore.array.creation import asarray
from metalcore.nn.convolution import ALGORITHMS
from metalcore.runtime import Device


def _normal(*shape: int, dtype: Any = np.float32) -> NDArray[Any]:
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def check_matrix_products(device: Device) -> None:
    for dtype, bound in ((np.float32, 1e-4), (np.float16, 0.05)):
        a, b = _normal(72, 88, dtype=dtype), _normal(88, 80, dtype=dtype)
        x, y = asarray(a, device=device), asarray(b, device=device)
        assert_allclose((x @ y).read(), a.astype(float) @ b, atol=bound)


def check_convolution(device: Device) -> None:
    images, filters = _normal(2, 6, 9, 7), _normal(10, 6, 3, 3)
    want = np.einsum("nchwij,ocij->nohw", sliding_window_view(images, (3, 3), (2, 3)), filters)
    for algorithm in ALGORITHMS:
        got = nn.conv2d(asarray(images, device=device), filters, algorithm=algorithm)
        assert_allclose(got.read(), want, atol=1e-3, err_msg=algorithm)


def check_pooling(device: Device) -> None:
    images = _normal(2, 3, 8, 6)
    got = nn.max_pool2d(asarray(images, device=device), 2)
    assert_array_equal(got.read(), images.reshape(2, 3, 4, 2, 3, 2).max((3, 5)))


def check_attention(device: Device) -> None:
    q, k, v = _normal(3, 70, 24, dtype=np.float16)
    weights = np.tril(np.exp(q.astype(float) @ k.T / 24**0.5))
    got = nn.scaled_dot_product_attention(asarray(q, device=device), k, v, is_causal=True)
    assert_allclose(got.read(), weights / weights.sum(1, keepdims=True) @ v, atol=5e-3)
