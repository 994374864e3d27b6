import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import metalcore as mc
from harness.comparison import assert_close
from harness.devices import posing
from harness.operands import upload
from metalcore.nn import scaled_dot_product_attention as attention
from metalcore.nn.attention import DenseAttention, with_log_sums


def compare(draw, dtype, q, k, v, mask=None, layout="plain", on=None, **how):
    ours, theirs = zip(
        *(draw(shape, dtype, layout, **({"on": on} if on else {})) for shape in (q, k, v)),
        strict=True,
    )
    got = attention(*ours, None if mask is None else upload(mask, ours[0].device), **how)
    if mask is not None:
        mask = torch.from_numpy(mask if mask.dtype == bool else mask.astype(np.float64))
    # The weights are rounded to the dtype before they meet the values, as they are in PyTorch's.
    assert_close(
        got,
        F.scaled_dot_product_attention(*theirs, mask, **how),
        dtype,
        32 if dtype == mc.float32 else 1.5,
    )
    return got


def sweep(draw, rng, dtype, depth, on=None):
    for causal, grouped in itertools.product([False, True], repeat=2):
        queries, keys = rng.integers(1, 80, 2).tolist()
        shared = (1 if grouped else 2, keys, depth)
        how = {"is_causal": causal, "enable_gqa": grouped}
        compare(draw, dtype, (2, queries, depth), shared, shared, on=on, **how)


def masks(rng, dtype, queries, keys):
    allowed = rng.random((2, queries, keys)) < 0.6
    allowed[0, 1], allowed[1, 2, : keys - 1] = False, False
    added = np.where(allowed, rng.standard_normal(allowed.shape), -np.inf)
    return allowed, allowed[1, :1], added.astype(dtype), added[0].astype(np.float32)


def test_lengths_causality_and_grouped_heads(draw, rng):
    sweep(draw, rng, mc.float16, 24)


def test_masks(draw, rng):
    for mask in masks(rng, mc.float32, 19, 53):
        got = compare(draw, mc.float32, (2, 19, 8), (2, 53, 8), (2, 53, 12), mask, scale=-0.7)
        assert mask.ndim < 3 or not got.read()[0, 1].any()


def test_the_lowest_float_as_a_mask_does_not_overflow(draw):
    mask = np.zeros((3, 5), np.float32)
    mask[0], mask[1, :2] = np.finfo(np.float32).min, np.finfo(np.float32).min
    compare(draw, mc.float32, (3, 8), (5, 8), (5, 8), mask)


@pytest.mark.devices("sanitizer")
def test_gpu_kernel_has_no_races(device, draw):
    shared = (70, 56)
    on = posing(device, ["gpu", "tensor_cores"])
    compare(draw, mc.float16, (70, 56), shared, shared, on=on, is_causal=True)


@pytest.mark.devices("sanitizer", "cuda")
def test_tiles_take_any_scale(device, draw):
    shared = (70, 24)
    on = posing(device, ["gpu", "tensor_cores"])
    for scale in 1e9, 4.0, 0.0, -0.5:
        compare(draw, mc.float16, (20, 24), shared, shared, on=on, scale=scale)


@pytest.mark.devices("cpu", "cuda")
def test_few_queries_over_many_keys(draw, rng):
    shared, mask = (2, 1100, 8), rng.random((4, 2, 1100)) < 0.5
    mask[0, 0], mask[1, 1, :900] = False, False
    compare(draw, mc.float32, (4, 2, 8), shared, shared, mask, enable_gqa=True)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("keys", [9, 1100])
def test_log_sums(draw, keys):
    (q, tq), (k, tk) = draw((1, 1, 2, 5, 8)), draw((1, 1, 1, keys, 8))
    out, log_sums = with_log_sums(DenseAttention(q.dtype, 0.5, False, None, 0.0, False), [q, k, k])
    assert_close(log_sums, (tq @ tk.mT * 0.5).logsumexp(-1), mc.float32)
    assert_close(out, (tq @ tk.mT * 0.5).softmax(-1) @ tk, mc.float32, 32)


@pytest.mark.devices("sanitizer", "cuda")
def test_a_gpu_without_matrices(device, draw, rng):
    on = posing(device, ["gpu"], ["simdgroup_matrix"])
    for mask in masks(rng, mc.bfloat16, 5, 9):
        compare(draw, mc.bfloat16, (2, 5, 16), (2, 9, 16), (2, 9, 40), mask, on=on)


@pytest.mark.devices("cpu", "cuda")
def test_causal_mask_with_unequal_lengths_is_top_left(device, draw):
    compare(draw, mc.float32, (2, 8), (5, 8), (5, 8), is_causal=True)
    compare(draw, mc.float32, (5, 8), (2, 8), (2, 8), is_causal=True)


@pytest.mark.devices("cpu", "cuda")
def test_odd_sizes_views_and_broadcasting(draw):
    compare(draw, mc.float32, (2, 3, 5, 7), (2, 3, 9, 7), (2, 3, 9, 5), layout="gaps")
    compare(draw, mc.float32, (2, 3, 2, 5, 8), (3, 1, 9, 8), (2, 1, 2, 9, 8))
    compare(draw, mc.float32, (2, 1, 2, 2, 5, 8), (3, 1, 1, 9, 8), (9, 8))
    compare(draw, mc.float32, (6, 5, 8), (2, 9, 8), (3, 9, 8), enable_gqa=True)
    compare(draw, mc.float32, (2, 0, 8), (2, 9, 8), (2, 9, 8))
    compare(draw, mc.float32, (2, 3, 8), (2, 0, 8), (2, 0, 8))


def test_dropout_zeroes_weights_and_scales_the_rest(device, draw):
    (q, tq), (k, tk) = draw((4, 64, 8)), draw((4, 32, 8))
    identity = mc.asarray(np.eye(32, dtype=np.float32), device=device)
    mc.random.seed(1)
    first, second = (attention(q, k, identity, dropout_p=0.25).read() for _ in range(2))
    kept = first != 0
    weights = torch.softmax(tq @ tk.mT / 8**0.5, -1).numpy()
    np.testing.assert_allclose(first, weights * kept / 0.75, rtol=1e-5)
    assert abs(kept.mean() - 0.75) < 0.02
    for other in (second != 0, *(np.roll(kept, 1, axis) for axis in range(3))):
        assert abs((kept & other).mean() - 0.75**2) < 0.03
    mc.random.seed(1)
    np.testing.assert_array_equal(attention(q, k, identity, dropout_p=0.25).read(), first)


@pytest.mark.devices("cpu", "cuda")
def test_the_scores_are_never_stored(device, draw):
    x, _ = draw((2048, 8))
    device.trim()
    before = device.memory()
    result = attention(x, x, x, is_causal=True)
    mc.eval(result)
    after = device.memory()
    assert after.active + after.cached - before.active - before.cached < 2048**2


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("k", "v", "how", "message"),
    [
        ((4, 5, 7), (4, 5, 8), {}, r"query \(4, 3, 8\), key \(4, 5, 7\)"),
        ((4, 5, 8), (4, 6, 8), {}, r"key \(4, 5, 8\) and value \(4, 6, 8\)"),
        ((2, 5, 8), (2, 5, 8), {}, r"query \(4, 3, 8\), key \(2, 5, 8\).*enable_gqa"),
        ((3, 5, 8), (3, 5, 8), {"enable_gqa": True}, r"divide.*\(4, 3, 8\), key \(3, 5, 8\)"),
        ((5, 8), (5, 8), {"attn_mask": np.ones((5, 3), bool)}, r"\(4, 3, 5\), got \(5, 3\)"),
        ((5, 8), (5, 8), {"attn_mask": np.ones((3, 5), int)}, "attn_mask, got int64"),
        ((5, 8), (5, 8), {"dropout_p": 1.5}, "from 0 to 1"),
    ],
)
def test_bad_input_is_named(device, k, v, how, message):
    with pytest.raises((ValueError, TypeError), match=f"attention: .*{message}"):
        attention(
            *(mc.empty(shape, mc.float32, device=device) for shape in ((4, 3, 8), k, v)), **how
        )


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", [mc.float32, mc.float16, mc.bfloat16], ids=str)
@pytest.mark.parametrize("depth", [5, 64, 72, 96, 128, 192, 256, 300])
def test_every_dtype_and_size_of_head(draw, rng, dtype, depth):
    sweep(draw, rng, dtype, depth)
    for queries in 1, 3, 9:
        shared = (2, 1300, depth)
        compare(draw, dtype, (8, queries, depth), shared, shared, enable_gqa=True)
    for mask in masks(rng, dtype, 70, 131):
        compare(
            draw, dtype, (2, 70, depth), (2, 131, depth), (2, 131, depth), mask, layout="transposed"
        )
