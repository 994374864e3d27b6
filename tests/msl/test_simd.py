"""Functions across a SIMD group or a quad, and atomics, against their definitions in NumPy."""

import numpy as np
import pytest

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("prefix", "width"), [("simd", 32), ("quad", 4)])
def test_shuffles_reductions_scans_and_votes(expect, prefix, width):
    x, y = rng.integers(-99, 99, (2, 64 // width, width), np.int32)
    lane, sign = np.arange(width), np.where(x < 0, -1, 1)
    table = {
        "@_shuffle(x, y & 3)": np.take_along_axis(x, y & 3, 1),
        "@_broadcast(x, 2)": x[:, 2:3],
        "@_broadcast_first(x)": x[:, :1],
        "@_shuffle_xor(int3(y, y, x), 3).z": x[:, lane ^ 3],
        "@_shuffle_down(half(x), 3)": np.c_[x[:, 3:], x[:, -3:]],
        "@_shuffle_up(x, 3)": np.c_[x[:, :3], x[:, :-3]],
        "@_shuffle_rotate_down(x, 1)": np.roll(x, -1, 1),
        "@_shuffle_rotate_up(char(x), 1)": np.roll(x, 1, 1),
        "@_shuffle_and_fill_down(x, y, 3)": np.c_[x[:, 3:], y[:, :3]],
        "@_shuffle_and_fill_up(x, y, 3)": np.c_[y[:, -3:], x[:, :-3]],
        "@_shuffle_and_fill_up(x, y, 1, 2)": np.where(lane % 2, x[:, lane ^ 1], y[:, lane ^ 1]),
        "@_sum(float2(y, x)).y": x.sum(1, keepdims=True),
        "@_product(x < 0 ? -1 : 1)": sign.prod(1, keepdims=True),
        "@_max(half(x))": x.max(1, keepdims=True),
        "@_min(x)": x.min(1, keepdims=True),
        "@_and(x | 6)": np.bitwise_and.reduce(x | 6, 1, keepdims=True),
        "@_or(x & y & 9)": np.bitwise_or.reduce(x & y & 9, 1, keepdims=True),
        "@_xor(x)": np.bitwise_xor.reduce(x, 1, keepdims=True),
        "@_prefix_inclusive_sum(x)": x.cumsum(1),
        "@_prefix_exclusive_sum(x)": x.cumsum(1) - x,
        "@_prefix_inclusive_product(x < 0 ? -1 : 1)": sign.cumprod(1),
        "@_prefix_exclusive_product(x < 0 ? -1 : 1)": sign.cumprod(1) * sign,
        "@_vote::vote_t(@_ballot(x < 0))": ((x < 0) << lane).sum(1, keepdims=True),
        "@_all(x > -90)": (x > -90).all(1, keepdims=True),
        "@_any(x > 90)": (x > 90).any(1, keepdims=True),
        "@_is_first()": lane == 0,
        "@_active_threads_mask().all()": True,
        "x < 0 ? @_sum(x) : 0": (x < 0) * np.minimum(x, 0).sum(1, keepdims=True),
    }
    table = {
        text.replace("@", prefix): np.broadcast_to(values, x.shape).ravel()
        for text, values in table.items()
    }
    expect(table, "int", threadgroup=64, x=x.ravel(), y=y.ravel())


def test_atomics(build):
    x = rng.integers(-1000, 1000, 500, np.int32)
    ints, real = np.int32([0, 0, -9999, 9999, -1, 0, 0, 0, 5, 0, 0]), np.zeros(1, np.float32)
    widest = np.zeros(1, np.uint64)
    build("""
        kernel void k(device const int* x, device atomic_int* a, device atomic_float* real,
                      device atomic_ulong* widest, uint i [[thread_position_in_grid]],
                      uint local [[thread_index_in_threadgroup]]) {
          constexpr memory_order relaxed = memory_order_relaxed;
          atomic_fetch_add_explicit(a, x[i], relaxed);
          atomic_fetch_sub_explicit(a + 1, x[i], relaxed);
          atomic_fetch_max_explicit(a + 2, x[i], relaxed);
          atomic_fetch_min_explicit(a + 3, x[i], relaxed);
          atomic_fetch_and_explicit(a + 4, x[i] | 9, relaxed);
          atomic_fetch_or_explicit(a + 5, x[i] & 9, relaxed);
          atomic_fetch_xor_explicit(a + 6, x[i], relaxed);
          int seen = atomic_load_explicit(a + 7, relaxed);
          while (!atomic_compare_exchange_weak_explicit(a + 7, &seen, seen + 2, relaxed, relaxed)) {}
          atomic_fetch_add_explicit(a + 9, atomic_exchange_explicit(a + 8, 1, relaxed), relaxed);
          atomic_fetch_add_explicit(real, float(x[i]), relaxed);
          atomic_max_explicit(widest, ulong(i) << 32, relaxed);

          threadgroup atomic_int count;
          if (local == 0) atomic_store_explicit(&count, 0, relaxed);
          threadgroup_barrier(mem_flags::mem_threadgroup);
          atomic_fetch_add_explicit(a + 10, atomic_fetch_add_explicit(&count, 1, relaxed), relaxed);
        }""")(x, ints, real, widest, grid=500, threadgroup=100)
    bitwise = np.bitwise_and.reduce(x | 9), np.bitwise_or.reduce(x & 9), np.bitwise_xor.reduce(x)
    assert list(ints) == [x.sum(), -x.sum(), x.max(), x.min(), *bitwise, 1000, 1, 504, 5 * 4950]
    assert (real[0], widest[0]) == (x.sum(), 499 << 32)
