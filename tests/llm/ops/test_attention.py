import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import metalcore as mc
from metalcore.llm import ops

# These are thin calls of arrays and `nn`, whose own tests run on every device.
pytestmark = pytest.mark.rarely("sanitizer", "metal")

LAYOUTS = pytest.mark.parametrize("layout", ["neox", "interleaved"])
HEAD_SIZES = pytest.mark.parametrize(
    "size",
    [
        40,
        pytest.param(128, marks=pytest.mark.rarely("cpu")),
        *(pytest.param(size, marks=pytest.mark.exhaustive) for size in (8, 64, 80, 256)),
    ],
)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def rotated(x, positions, layout, base=100.0, pairs=None):
    """As complex numbers. `positions` broadcasts against x without its last axis."""
    pairs = pairs or x.shape[-1] // 2
    first = np.arange(pairs) * (1 if layout == "neox" else 2)
    second = first + (pairs if layout == "neox" else 1)
    angles = np.asarray(positions)[..., None] * base ** (-np.arange(pairs) / pairs)
    turned = (x[..., first].astype(np.float64) + 1j * x[..., second]) * np.exp(1j * angles)
    out = x.astype(np.float64)
    out[..., first], out[..., second] = turned.real, turned.imag
    return out


def attended(q, keys, values, position):
    tokens, heads, size = q.shape
    keys, values = (x[:, : position + tokens].repeat(heads // len(x), 0) for x in (keys, values))
    scores = np.einsum("thd,hnd->thn", q.astype(np.float64), keys) / np.sqrt(size)
    scores = np.where(np.tri(tokens, position + tokens, position, bool)[:, None], scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("thn,hnd->thd", weights / weights.sum(-1, keepdims=True), values)


def check_attention(device, tokens, heads, size, position, tolerance, splits=None, gain=1):
    q = gain * normal(tokens, heads[0], size)
    keys, values = normal(2, heads[1], position + tokens + 3, size, seed=1).astype(np.float16)
    keys[:, -3:] = values[:, -3:] = np.nan  # What lies past the end must not be read into a sum.
    got = ops.attention(mc.asarray(q, device=device), keys, values, position, splits=splits)
    assert_allclose(got.read(), attended(q, keys, values, position), atol=tolerance)


@LAYOUTS
def test_rope_matches_complex_rotation(device, layout):
    for tokens, heads, size, position in [(1, 1, 2, 5), (5, 3, 70, 90), (2, 5, 128, 0)]:
        x = normal(tokens, heads, size)
        got = ops.rope(mc.asarray(x, device=device), position, base=100.0, layout=layout)
        assert_allclose(got.read(), rotated(x, position + np.c_[:tokens], layout), atol=1e-4)
    frequencies = np.float32(100.0 ** (-np.arange(5) / 5))
    got = ops.rope(mc.asarray(x, device=device), 7, base=frequencies, layout=layout)
    assert_allclose(got.read(), rotated(x, 7 + np.c_[:tokens], layout, pairs=5), atol=1e-5)


@LAYOUTS
@pytest.mark.parametrize("tokens", [1, 5])
def test_qk_norm_rope_fills_its_part_of_the_cache(device, layout, tokens):
    q, k, v = normal(tokens, 3, 70), normal(tokens, 2, 70, seed=1), normal(tokens, 2, 70, seed=2)
    q_norm, k_norm = normal(2, 70, seed=3)
    keys, values = (mc.asarray(np.full((2, 9, 70), 7, np.float16), device=device) for _ in "kv")
    options = {"q_norm": q_norm, "k_norm": k_norm, "eps": 0.1, "base": 100.0, "layout": layout}
    got = ops.qk_norm_rope(q, k, v, keys, values, 4, **options)

    def expected(x, weight):
        normed = x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.1) * weight
        return rotated(normed, 4 + np.c_[:tokens], layout)

    assert_allclose(got.read(), expected(q, q_norm), atol=1e-5)
    for cache, new in ((keys, expected(k, k_norm)), (values, v)):
        whole = np.full((2, 9, 70), 7.0)
        whole[:, 4 : 4 + tokens] = new.swapaxes(0, 1)
        assert_allclose(cache.read(), whole, rtol=1e-3, atol=1e-5)


@HEAD_SIZES
def test_decode_matches_numpy(device, size):
    for heads, position in [((1, 1), 0), ((6, 2), 36), ((2, 2), 290)]:
        check_attention(device, 1, heads, size, position, 2e-5)
    check_attention(device, 3, (2, 1), size, 9, 1e-3, splits=1, gain=200)


@pytest.mark.parametrize("size", [40, pytest.param(256, marks=pytest.mark.exhaustive)])
def test_split_decode_matches_numpy_even_when_splits_are_empty(device, size):
    for tokens, position, splits in [(1, 700, None), (1, 2, 4), (2, 130, 3)]:
        check_attention(device, tokens, (3, 1), size, position, 2e-5, splits)


@HEAD_SIZES
def test_prefill_is_causal_and_aligned_bottom_right(device, size):
    for tokens, heads, position in [(2, (2, 2), 3), (67, (1, 1), 0), (19, (2, 1), 45)]:
        check_attention(device, tokens, heads, size, position, 4e-3)


@LAYOUTS
@pytest.mark.parametrize(
    ("length", "keep", "drop"), [(20, 2, 3), (23, 0, 15), (9, 4, 5), (7, 1, 0)]
)
def test_a_shifted_cache_is_one_made_without_the_dropped_tokens(device, layout, length, keep, drop):
    raw_keys, values = normal(2, 3, 23, 10)
    keys = mc.asarray(rotated(raw_keys, np.arange(23), layout).astype(np.float16), device=device)
    moved = mc.asarray(values.astype(np.float16), device=device)
    left = ops.kv_shift(keys, moved, length, drop, keep=keep, base=100.0, layout=layout)
    kept = np.r_[:keep, keep + drop : length]
    assert left == len(kept)
    expected = rotated(raw_keys[:, kept], np.arange(left), layout)
    assert_allclose(keys.read()[:, :left], expected, atol=4e-3)
    assert_array_equal(moved.read()[:, :left], values[:, kept].astype(np.float16))


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c: ops.attention(normal(2, 2, 8), c, c, 4), "below 5, got 2 tokens from 4"),
        (lambda c: ops.attention(normal(1, 3, 8), c, c, 0), "divide 3 heads, got 2"),
        (lambda c: ops.attention(normal(1, 2, 16), c, c, 0), r"capacity, 16\] for keys"),
        (lambda c: ops.attention(normal(1, 2, 4), c[..., :4], c[..., :4], 0), "steps of 8, got 4"),
        (lambda c: ops.attention(normal(1, 2, 8), c, c, -1), "position of at least 0"),
        (lambda c: ops.qk_norm_rope(*normal(3, 1, 2, 8), c, c, 5), "positions below 5"),
        (lambda c: ops.rope(normal(1, 1, 3)), "even size, got 3"),
        (lambda c: ops.rope(normal(1, 1, 4), layout="gptj"), "'neox' or 'interleaved'"),
        (lambda c: ops.kv_shift(c, c, 4, 3, keep=2), r"keep \+ drop <= length"),
    ],
)
def test_bad_arguments_are_named(device, call, words):
    with pytest.raises(ValueError, match=words):
        call(mc.asarray(np.zeros((2, 5, 8), np.float16), device=device))
