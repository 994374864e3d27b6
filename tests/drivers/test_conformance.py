"""What every driver must do alike, checked against NumPy."""

import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

SOURCE = Path(__file__).with_name("conformance.metal")
MATRIX_TYPES = (np.float16, ml_dtypes.bfloat16, np.float32)

SHAPES = [
    ((256, 1, 1), (64, 1, 1)),
    ((1, 1, 1), (256, 1, 1)),
    ((1100, 1, 1), (1024, 1, 1)),
    ((77, 1, 1), (50, 1, 1)),
    ((37, 21, 1), (16, 8, 1)),
    ((32, 21, 1), (16, 8, 1)),
    ((13, 11, 7), (5, 4, 3)),
    ((8, 8, 9), (8, 4, 4)),
    # CUDA's limits are 64 for a block's z, and 65,535 blocks in y or z.
    ((3, 2, 200), (2, 2, 130)),
    ((1, 65_540, 1), (2, 1, 1)),
]
GPU_SHAPES = [((3, 1, 131_075), (2, 1, 2))]


@pytest.fixture
def library(device):
    return device.compile(SOURCE)


class Threads:
    """Where Metal puts each thread of a grid, in the order of their positions."""

    def __init__(self, grid, threadgroup):
        self.grid, self.asked = np.array(grid), np.array(threadgroup)
        self.position = np.indices(grid[::-1]).reshape(3, -1)[::-1].T
        self.group, self.local = np.divmod(self.position, self.asked)
        self.groups = -(-self.grid // self.asked)
        self.size = np.minimum(self.asked, self.grid - self.group * self.asked)
        self.index = self.flatten(self.local, self.size)

    @staticmethod
    def flatten(position, size):
        x, y, z = position.T
        return (z * size[..., 1] + y) * size[..., 0] + x


def shapes_for(device):
    return SHAPES + (GPU_SHAPES if device.driver == "cuda" else [])


def test_built_in_inputs_in_whole_and_partial_threadgroups(device, library):
    for grid, threadgroup in shapes_for(device):
        t = Threads(grid, threadgroup)
        vectors = t.position, t.grid, t.local, t.size, t.asked, t.group, t.groups
        simdgroups = -(-t.size.prod(axis=1) // 32), -(-t.asked.prod() // 32)
        scalars = t.index, t.index % 32, t.index // 32, *simdgroups, 32, t.index % 4, t.index // 4
        expected = np.column_stack(
            [np.broadcast_to(vector, t.position.shape) for vector in vectors]
            + [np.broadcast_to(scalar, t.index.shape) for scalar in scalars]
        )
        out = np.full((len(expected) + 1, 29), 7777, np.uint32)
        library["inputs"](out, grid=grid, threadgroup=threadgroup)
        np.testing.assert_array_equal(out[:-1], expected, err_msg=f"{grid} by {threadgroup}")
        assert (out[-1] == 7777).all()


def test_partial_threadgroups_pack_their_threads_and_pass_barriers(device, library):
    for grid, threadgroup in shapes_for(device):
        t = Threads(grid, threadgroup)
        mirror = t.flatten(t.group * t.asked + t.size - 1 - t.local, t.grid)
        ids = np.arange(len(t.index))
        _, simdgroup = np.unique(
            t.flatten(t.group, t.groups) * 32 + t.index // 32, return_inverse=True
        )
        lanes = np.zeros((simdgroup.max() + 1, 32), np.int64)
        lanes[simdgroup, t.index % 32] = ids
        before = lanes.cumsum(axis=1)[simdgroup, t.index % 32] - ids
        expected = (
            t.local,
            t.index,
            mirror,
            lanes.sum(axis=1)[simdgroup],
            before,
            lanes[simdgroup, 0],
        )

        out = np.zeros((len(ids), 8), np.uint32)
        library["neighbours"](out, grid=grid, threadgroup=threadgroup)
        np.testing.assert_array_equal(
            out, np.column_stack(expected), err_msg=f"{grid} by {threadgroup}"
        )


def divergent_simdgroup(v):
    rows = np.full((len(v), 11), -1, np.int64)
    lane = np.arange(len(v))
    odd, third, staying = v % 2 == 1, v % 3 == 0, v % 7 >= 2
    rows[:, 0] = np.where(odd, v[odd].sum(), v[~odd].sum())
    if third.any():
        rows[third, 1] = v[third].cumsum()
        rows[third, 2] = (1 << lane[third & (v > 500)]).sum()
        rows[third, 3] = np.bincount(lane // 4, v * third)[lane[third] // 4]
        rows[third & odd, 4] = v[third & odd].max(initial=0)
        rows[third, 5] = v[third][0]
        rows[third, 7] = third.sum()
    rows[:, 6] = v.min()
    rows[:, 8] = np.minimum.outer(v % 5, v % 5).sum(axis=1)
    rows[:, 9] = v.sum()
    rows[staying, 10] = v[staying].cumsum() - v[staying]
    return rows.astype(np.int32)


def test_simd_functions_see_only_the_lanes_that_took_their_branch(library):
    values = np.random.default_rng(0).integers(0, 1000, 1037, dtype=np.int32)
    out = np.full((len(values), 11), -1, np.int32)
    library["divergent"](values, out, grid=len(values), threadgroup=128)
    expected = [divergent_simdgroup(values[i : i + 32]) for i in range(0, len(values), 32)]
    np.testing.assert_array_equal(out, np.concatenate(expected))


@pytest.mark.devices("cpu", "cuda")
def test_barrier_that_some_threads_miss_does_not_hang(library):
    out = np.zeros(200, np.uint32)
    library["lopsided_barrier"](out, grid=200, threadgroup=128)
    np.testing.assert_array_equal(out, np.arange(200))


@pytest.mark.devices("cuda")
@pytest.mark.parametrize(
    ("grid", "threadgroup", "sampled"),
    [
        ((65_536, 65_537, 1), (256, 1, 1), 65_537),
        ((2**32 - 1, 1, 1), (1000, 1, 1), 65_536),
        ((2**31 + 1, 1, 1), (1, 1, 1), 32_769),
        ((1, 1, 2**32 - 1), (1, 1, 1000), 65_536),
    ],
)
def test_every_thread_of_a_huge_grid_runs_once(library, grid, threadgroup, sampled):
    counts = np.zeros(3, np.uint32)
    library["census"](counts, tuple(n - 1 for n in grid), grid=grid, threadgroup=threadgroup)
    assert counts.tolist() == [1, 0, sampled]


def test_read_only_arguments_come_as_values_or_as_buffers(device, library):
    affine = np.zeros(32, np.uint8)
    affine[:4].view(np.float32)[0], affine[24:28].view(np.int32)[0] = 2, -5
    x = np.arange(64, dtype=np.float32)
    for count, inline in [(64, False), (2, True), (64, True), (256, True), (1024, True)]:
        table = np.random.default_rng(count).integers(0, 99, count).astype(np.float32)
        values = affine, table, np.array([count], np.uint32)
        y = device.buffer(np.zeros_like(x))
        if inline:
            passed = [value.tobytes() for value in values]
        else:
            passed = [device.buffer(value) for value in values]
        library["arguments"](device.buffer(x), y, *passed, grid=64)
        np.testing.assert_array_equal(y.numpy(), 2 * x - 5 + np.resize(table[::-1], 64))


def test_one_buffer_may_be_both_read_and_written(device, library):
    values = np.arange(100, dtype=np.int32)
    one, other = device.buffer(values), device.buffer(values)
    library["write_then_read"](one, other, 0, grid=100)
    library["write_then_read"](one, one, 0, grid=100)
    np.testing.assert_array_equal(other.numpy(), 3 * values)
    np.testing.assert_array_equal(one.numpy(), 3 * values + 2)


@pytest.mark.parametrize("mostly", ["passed", "declared"])
def test_all_of_the_threadgroup_memory_is_usable(device, mostly):
    words = device.limits.max_threadgroup_memory // 4
    declared = 100 if mostly == "passed" else words - 100
    defines = {} if mostly == "passed" else {"DECLARED_WORDS": declared}
    kernel = device.compile(SOURCE, defines=defines)["threadgroup_memory"]
    assert 4 * (declared + 5) <= kernel.static_threadgroup_memory <= 4 * (declared + 8)
    counts = 12, words - declared - 8 - 12
    out = np.zeros(4, np.uint32)
    kernel(out, counts, groups=1, threadgroup=64, threadgroup_memory=[4 * n for n in counts])
    expected = [math.comb(n, 2) * (a + 1) % 2**32 for a, n in enumerate([declared, 5, *counts])]
    assert out.tolist() == expected


@pytest.mark.not_on("sanitizer")
def test_kernel_with_many_registers_runs_in_its_largest_threadgroup(library):
    kernel = library["many_registers"]
    for threads in (64, kernel.max_threads_per_threadgroup):
        data = np.random.default_rng(0).integers(0, 2**32, (threads, 96), dtype=np.uint32)
        expected = data.copy()
        for j in list(range(96)) * 3:
            expected[:, j] = expected[:, j] * 3 + expected[:, (j + 1) % 96]
        kernel(data, 3, groups=1, threadgroup=threads)
        np.testing.assert_array_equal(data, expected)


def matrix_operands(shape):
    """Small integers, so that every product is exact; the floats have bits that TF32 would lose."""
    rng = np.random.default_rng(0)
    halves, bfloats, floats = (rng.integers(-3, 4, shape).astype(dtype) for dtype in MATRIX_TYPES)
    floats.flat[::7] += 2.0**-13
    return halves, bfloats, floats


@pytest.mark.parametrize("stride", [16, 19, 24])
def test_simdgroup_matrices_load_multiply_and_store(library, stride):
    operands = matrix_operands((16, stride))
    out = np.zeros((3, 4, 8, 8), np.float32)
    library["matrices"](
        *operands, out, stride, groups=1, threadgroup=32, threadgroup_memory=64 * stride
    )
    for operand, result in zip(operands, out, strict=True):
        m = operand.astype(np.float64)
        first = 1 + m[:8, :8] @ m[8:, 3:11].T
        second = first + m[1:9, 8:16].T @ m[8:, :8]
        doubled = 2 * m[:8, 1:9]
        expected = [first, second.T, doubled, doubled @ m[8:, :8]]
        np.testing.assert_allclose(result, expected, rtol=0, atol=2e-5, err_msg=str(operand.dtype))


def test_thread_elements_are_laid_out_as_on_apple_gpus(library):
    operands = matrix_operands((2, 8, 8))
    out = np.zeros((3, 2, 64), np.float32)
    library["matrix_elements"](*operands, out, groups=1, threadgroup=32)
    lane = np.arange(32).repeat(2)
    row = (lane // 4 & 4) + lane // 2 % 4
    column = (lane // 4 & 2) * 2 + lane % 2 * 2 + np.arange(64) % 2
    for operand, (stored, held) in zip(operands, out, strict=True):
        a, c = np.zeros((2, 8, 8))
        a[row, column], c[row, column] = operand[0].ravel(), lane * np.resize([1, -1], 64)
        product = a @ operand[1].astype(np.float64) + c
        np.testing.assert_allclose(stored, product.ravel(), rtol=0, atol=2e-5)
        np.testing.assert_allclose(held, product[row, column] * (lane % 3 > 0), rtol=0, atol=2e-5)


def test_each_logged_message_is_printed_once(device, library, capfd):
    if "logging" not in device.features:
        pytest.skip("this device has no os_log")
    for turn in (-1, 2):
        library["logging"](turn, grid=120)
    device.synchronize()
    expected = ["no arguments"] * 2
    expected += [f"turn {turn} thread {i}: {i / 4:.2f}" for turn in (-1, 2) for i in (0, 50, 100)]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)
