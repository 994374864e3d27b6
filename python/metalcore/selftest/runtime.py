"""Buffers, ordering, barriers, atomics, SIMD groups and graphs."""

import time

import numpy as np
from numpy.testing import assert_array_equal

from metalcore.runtime import Device
from metalcore.selftest import require


def check_saxpy(device: Device) -> str:
    host = np.arange(2**22, dtype=np.float32)
    x, y = device.buffer(host), device.buffer(host)
    kernel = device.builtin("probe/memory.metal", "saxpy")
    kernel(x, y, 2.0, grid=host.size)
    assert_array_equal(y.numpy(), 3 * host)
    seconds = kernel.benchmark(x, y, 2.0, grid=host.size, warmup=1, repeats=5)
    return f"{3 * host.nbytes / seconds / 1e9:.1f} GB/s" if seconds else "no device times"


def check_private_copies_and_fills(device: Device) -> None:
    expected = np.random.default_rng(0).integers(256, size=1000, dtype=np.uint8)
    buffer = device.buffer(expected, storage="private")
    buffer.slice(3, 101).fill(7)
    buffer.slice(50, 333).copy_to(buffer.slice(601, 333))
    expected[3:104] = 7
    expected[601:934] = expected[50:383]
    assert_array_equal(buffer.numpy(), expected)


def check_dependent_calls_and_graphs(device: Device) -> str:
    kernel = device.builtin("probe/memory.metal", "saxpy")
    expected = [np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)]
    buffers = [device.buffer(values) for values in expected]
    # Each step reads what the last one wrote, and the values cycle, so they stay exact.
    steps = [(step % 2, 1 - step % 2, (-1.0) ** step) for step in range(500)]

    def queue() -> None:
        for x, y, a in steps:
            kernel(buffers[x], buffers[y], a, grid=1000)

    start = time.perf_counter()
    queue()
    device.synchronize()
    elapsed = time.perf_counter() - start
    with device.record() as graph:
        queue()
    graph.replay()
    for x, y, a in steps * 2:
        expected[y] += np.float32(a) * expected[x]
    assert_array_equal([buffer.numpy() for buffer in buffers], expected)
    return f"{elapsed / len(steps) * 1e6:.1f} us a call"


def check_atomics(device: Device) -> None:
    values = np.random.default_rng(1).integers(256, size=100_003, dtype=np.uint8)
    counts = np.zeros(256, np.uint32)
    device.builtin("probe/memory.metal", "histogram")(values, counts, grid=values.size)
    assert_array_equal(counts, np.bincount(values))


def check_threadgroup_memory(device: Device) -> None:
    x = np.random.default_rng(2).integers(-99, 99, (50, 128), dtype=np.int32)
    sums = np.zeros(50, np.int32)
    kernel = device.builtin("probe/threadgroup.metal", "tree_sum")
    kernel(x, sums, groups=50, threadgroup=128, threadgroup_memory=512)
    assert_array_equal(sums, x.sum(axis=1))


def check_simd_groups(device: Device) -> None:
    require(device, "simdgroup")
    x = np.random.default_rng(3).integers(-99, 99, (50, 32), dtype=np.int32)
    out = np.zeros_like(x)
    device.builtin("probe/simdgroup.metal", "scan_plus_max")(x, out, groups=50, threadgroup=32)
    assert_array_equal(out, x.cumsum(axis=1) + x.max(axis=1, keepdims=True))


def check_simd_group_matrices(device: Device) -> None:
    require(device, "simdgroup_matrix")
    a, b = np.random.default_rng(4).integers(-9, 9, (2, 20, 8, 8)).astype(np.float16)
    out = np.zeros(a.shape, np.float32)
    device.builtin("probe/simdgroup.metal", "multiply_8x8")(a, b, out, groups=20, threadgroup=32)
    assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))
