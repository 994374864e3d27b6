"""Threads as loops and as fibers: where they are, and how they wait for each other."""

import numpy as np
import pytest

pytestmark = pytest.mark.devices("cpu", "sanitizer")

HEADER = "#include <metal_stdlib>\nusing namespace metal;\n"

POSITIONS = """
kernel void positions(device uint* out, uint3 p [[thread_position_in_grid]],
                      uint3 n [[threads_per_grid]], uint3 local [[thread_position_in_threadgroup]],
                      uint3 size [[threads_per_threadgroup]],
                      uint3 group [[threadgroup_position_in_grid]],
                      uint index [[thread_index_in_threadgroup]]) {
  SYNCHRONIZE;
  out += ((p.z * n.y + p.y) * n.x + p.x) * 10;
  for (int a = 0; a < 3; ++a) out[a] += local[a], out[3 + a] += size[a], out[6 + a] += group[a];
  out[9] += index;
}"""


@pytest.mark.parametrize("call", ["(void)0", "threadgroup_barrier(mem_flags::mem_none)"])
def test_each_thread_runs_once_and_knows_its_place(device, call):
    kernel = device.compile(HEADER + POSITIONS.replace("SYNCHRONIZE", call))["positions"]
    for grid, group in [
        ((1, 1, 1), (1, 1, 1)),
        ((20011, 1, 1), (1024, 1, 1)),
        ((67, 45, 1), (16, 16, 1)),
        ((13, 9, 21), (4, 2, 8)),
        ((1, 3001, 2), (1, 7, 1)),
    ]:
        out = device.buffer(np.zeros((*grid[::-1], 10), np.uint32))
        kernel(out, grid=grid, threadgroup=group)
        position = np.moveaxis(np.indices(grid[::-1]), 0, -1)[..., ::-1]
        which, local = np.divmod(position, group)
        size = np.minimum(group, grid - which * group)
        index = (local[..., 2] * size[..., 1] + local[..., 1]) * size[..., 0] + local[..., 0]
        expected = np.concatenate([local, size, which, index[..., None]], axis=-1)
        np.testing.assert_array_equal(out.numpy(), expected)


def test_simd_calls_see_only_the_lanes_that_make_them(device):
    kernel = device.compile(
        HEADER
        + """
        kernel void lanes(device const int* in, device int* out, uint i [[thread_position_in_grid]]) {
          const int x = in[i];
          out += i * 6;
          if (x % 7 == 0) return;
          if (x % 2) {
            out[0] = simd_sum(x);
          } else {
            out[0] = simd_max(x);
          }
          out[1] = simd_sum(x);
          out[2] = simd_prefix_exclusive_sum(x);
          out[3] = quad_sum(x);
          out[4] = simd_broadcast_first(x);
          for (int k = 0; k < x % 4; ++k) out[5] += simd_sum(1);
        }"""
    )["lanes"]
    count, group = 203, 80
    x = np.random.default_rng(1).integers(1, 1000, count, dtype=np.int32)
    out = device.buffer(np.zeros((count, 6), np.int32))
    kernel(device.buffer(x), out, grid=count, threadgroup=group)

    i = np.arange(count)
    expected = np.zeros((count, 6), np.int32)
    for me in i[x % 7 != 0]:
        peers = (i // group == me // group) & (i % group // 32 == me % group // 32) & (x % 7 != 0)
        same = x[peers & (x % 2 == x[me] % 2)]
        expected[me] = [
            same.sum() if x[me] % 2 else same.max(),
            x[peers].sum(),
            x[peers & (i < me)].sum(),
            x[peers & (i // 4 == me // 4)].sum(),
            x[peers][0],
            sum((x[peers] % 4 > k).sum() for k in range(x[me] % 4)),
        ]
    np.testing.assert_array_equal(out.numpy(), expected)


def test_lanes_meet_again_after_branches_iterations_and_calls(device):
    kernel = device.compile(
        HEADER
        + """
        uint company() { return simd_sum(1u); }
        kernel void paths(device uint* out, uint i [[thread_position_in_grid]]) {
          out += i * 7;
          if (i < 5) out[0] = simd_sum(1u);
          out[1] = company();
          if (i < 7) out[2] = company(); else if (i < 10) out[2] = company(); else out[2] = company();
          for (uint left = i % 4; simd_any(left > 0); ++out[3])
            if (left > 0) --left, out[4] += company();
          #pragma unroll
          for (uint k = 0; k < 3; ++k) {
            if (k != i % 3) continue;
            out[5] = simd_sum(1u);
          }
          do switch (i % 8) {
            case 0: out[6] = company();
            case 1: out[6] += company(); break;
            default: break;
          } while (false);
        }"""
    )["paths"]
    out = device.buffer(np.zeros((32, 7), np.uint32))
    kernel(out, grid=32, threadgroup=32)
    expected = [
        [
            5 * (i < 5),
            32,
            7 if i < 7 else 3 if i < 10 else 22,
            3,
            sum([24, 16, 8][: i % 4]),
            [11, 11, 10][i % 3],
            {0: 4 + 8, 1: 8}.get(i % 8, 0),
        ]
        for i in range(32)
    ]
    np.testing.assert_array_equal(out.numpy(), expected)


@pytest.mark.devices("cpu")
def test_a_divergent_barrier_does_not_hang(device):
    kernel = device.compile(
        HEADER
        + """
        kernel void uneven(device uint* out, uint i [[thread_position_in_grid]]) {
          for (uint k = 0; k < i % 5; ++k) {
            threadgroup_barrier(mem_flags::mem_none);
            ++out[i];
          }
        }"""
    )["uneven"]
    out = device.buffer(np.zeros(300, np.uint32))
    kernel(out, grid=300, threadgroup=128)
    np.testing.assert_array_equal(out.numpy(), np.arange(300) % 5)


@pytest.mark.parametrize("scale", ["", "c.thread_elements()[0] *= 2;"])
def test_matrix_products_match_numpy_in_both_layouts(device, scale):
    kernel = device.compile(
        HEADER
        + """
        kernel void product(device const half* a, device const half* b, device float* out,
                            uint s [[simdgroup_index_in_threadgroup]]) {
          simdgroup_half8x8 x, y;
          simdgroup_float8x8 c(3.0f);
          for (uint k = 0; k < 2; ++k) {
            simdgroup_load(x, a, 16, ulong2(8 * k, 8 * s));
            simdgroup_load(y, b + 8 * k, 16, 0, true);
            simdgroup_multiply_accumulate(c, x, y, c);
          }
          SCALE
          simdgroup_store(c, out + 64 * s);
        }""".replace("SCALE", scale)
    )["product"]
    random = np.random.default_rng(2)
    a, b = (random.integers(-8, 8, (rows, 16)).astype(np.float16) for rows in (16, 8))
    out = device.buffer(np.zeros((16, 8), np.float32))
    kernel(device.buffer(a), device.buffer(b), out, grid=64, threadgroup=64)
    expected = a.astype(np.float32) @ b.T + 3 * np.tile(np.eye(8), (2, 1))
    expected[:, ::2] *= 2 if scale else 1
    np.testing.assert_array_equal(out.numpy(), expected)


@pytest.mark.devices("cpu")
@pytest.mark.unposed
def test_arithmetic_is_ieee_and_integers_wrap(device):
    kernel = device.compile(
        """kernel void exact(device float* f, device int* n) {
          f[0] = f[0] * f[0] - f[1];
          f[2] = f[2] * 0.5f;
          n[0] = n[0] + 1 > n[0];
        }"""
    )["exact"]
    x = np.float32(1 + 2**-12)
    f = device.buffer(np.array([x, x * x, 2**-140], np.float32))
    n = device.buffer(np.array([2**31 - 1], np.int32))
    kernel(f, n, grid=1)
    assert (f.numpy()[0], f.numpy()[2], n.numpy()[0]) == (0, 2**-141, 0)


@pytest.mark.devices("cpu")
def test_one_buffer_may_be_bound_twice(device):
    kernel = device.compile(
        """kernel void twice(device const int* in, device int* out, uint i [[thread_position_in_grid]]) {
          out[i] = in[i] + 1;
          out[i] += in[i];
        }"""
    )["twice"]
    data = device.buffer(np.arange(1000, dtype=np.int32))
    kernel(data, data, grid=1000)
    np.testing.assert_array_equal(data.numpy(), 2 * (np.arange(1000) + 1))


@pytest.mark.devices("cpu")
def test_a_few_heavy_threads_run_at_the_same_time(run_python):
    run_python(
        """
        device = mc.device("cpu", sanitize=False)
        kernel = device.compile('''
            #include <metal_stdlib>
            using namespace metal;
            kernel void meet(device atomic_uint* arrived) {
              atomic_fetch_add_explicit(arrived, 1, memory_order_relaxed);
              while (atomic_load_explicit(arrived, memory_order_relaxed) < 3) {}
            }''')["meet"]
        arrived = device.buffer(np.zeros(1, np.uint32))
        kernel(arrived, grid=3, threadgroup=3)
        assert arrived.numpy()[0] == device.limits.compute_units == 3
        """,
        METALCORE_CPU_THREADS=3,
    )


@pytest.mark.devices("cpu")
def test_large_copies_and_fills_cover_exactly_their_range(device):
    size = 5_000_003
    values = np.random.default_rng(3).integers(0, 256, size, dtype=np.uint8)
    source, target = device.buffer(values), device.buffer(size + 2)
    target.slice(1, size).fill(9)
    source.slice(1, size // 2).copy_to(target.slice(3, size // 2))
    expected = np.pad(np.full(size, 9, np.uint8), 1)
    expected[3 : 3 + size // 2] = values[1 : 1 + size // 2]
    np.testing.assert_array_equal(target.numpy(np.uint8), expected)
