"""The language-model kernels."""

import numpy as np
from numpy.testing import assert_allclose

from metalcore.array.creation import asarray
from metalcore.llm import ops
from metalcore.runtime import Device


def check_quantised_products(device: Device) -> None:
    rng = np.random.default_rng(0)
    blocks = rng.integers(256, size=(50, 3, 18), dtype=np.uint8)
    scales = rng.uniform(-0.1, 0.1, (50, 3, 1)).astype(np.float16)
    blocks[..., :2] = scales.view(np.uint8)
    codes = np.concatenate([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], axis=-1)
    matrix = ((codes - 8.0) * scales).reshape(50, 96)
    weights = ops.Weights(blocks.reshape(50, -1), "Q4_0", device=device)
    x = rng.standard_normal((20, 96), np.float32)
    one = ops.matvec(weights, asarray(x[0], device=device))
    many = ops.matmul(weights, asarray(x, device=device))
    assert_allclose(one.read(), matrix @ x[0], atol=0.02)
    assert_allclose(many.read(), x @ matrix.T, atol=0.02)


def check_attention_over_a_cache(device: Device) -> None:
    rng = np.random.default_rng(1)
    q = rng.standard_normal((20, 4, 64), np.float32)
    keys, values = rng.standard_normal((2, 2, 50, 64)).astype(np.float16)
    scores = np.einsum("thd,hnd->thn", q, keys.repeat(2, axis=0)) / 8
    weights = np.exp(scores) * np.tri(20, 50, 30)[:, None]
    expected = np.einsum(
        "thn,hnd->thd", weights / weights.sum(-1, keepdims=True), values.repeat(2, axis=0)
    )
    cache = asarray(keys, device=device), asarray(values, device=device)
    prefilled = ops.attention(asarray(q, device=device), *cache, 30)
    decoded = ops.attention(asarray(q[-1:], device=device), *cache, 49)
    assert_allclose(prefilled.read(), expected, atol=5e-3)
    assert_allclose(decoded.read(), expected[-1:], atol=5e-3)
