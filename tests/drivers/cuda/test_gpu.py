"""What only a real GPU can show."""

from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.devices("cuda")

CONFORMANCE = Path(__file__).parents[1] / "conformance.metal"
SCALE = """kernel void scale(device const float* x, device float* y, constant float& a,
                             uint i [[thread_position_in_grid]]) { y[i] = a * x[i]; }"""
VALUES = np.arange(1000, dtype=np.float32)


def test_fault_names_the_kernel_and_says_that_the_device_is_lost(device, run_python):
    result = run_python("""
        dev = mc.device("cuda")
        wild = dev.compile("kernel void wild(device int* y, constant long& i) { y[i] = 1; }")["wild"]
        y = dev.buffer(16)
        for _ in range(2):
            try:
                wild(y, 1 << 44, grid=1)
                dev.synchronize()
            except mc.KernelError as error:
                print(error)
    """)
    first, later = result.stdout.splitlines()
    assert first.startswith("kernel 'wild' failed: an illegal memory access")
    assert "lost earlier" in later


def test_pytorch_shares_the_context_and_the_memory(device):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x, y = device.buffer(VALUES), device.buffer(VALUES)
    torch.from_dlpack(x).add_(1)
    device.compile(SCALE)["scale"](x, y, 2, grid=1000)
    np.testing.assert_array_equal(torch.from_dlpack(y).cpu(), 2 * VALUES + 2)


def test_kernels_reach_wrapped_memory_in_place(device):
    if "wrap" not in device.features:
        pytest.skip("this GPU cannot pin host memory")
    memory = np.concatenate([VALUES[:3], VALUES, VALUES])
    x, y = device.wrap(memory[3:1003]), device.wrap(memory[1003:])
    device.compile(SCALE)["scale"](x, y, 3, grid=1000)
    device.synchronize()
    np.testing.assert_array_equal(memory[1003:], 3 * VALUES)


def test_graph_follows_each_rebinding_and_queued_replays_keep_theirs(device):
    scale = device.compile(SCALE)["scale"]
    source, staged, y = (device.buffer(VALUES) for _ in range(3))
    with device.record() as graph:
        source.copy_to(staged)
        staged.slice(4, 12).fill(0)
        scale(staged, y, 2, grid=1000)
    base = np.where((VALUES >= 1) & (VALUES <= 3), 0, VALUES)
    outputs = [device.buffer(VALUES) for _ in range(4)]
    for out, a in zip(outputs, [2, 3, device.buffer(np.array([4], np.float32)), 5], strict=True):
        graph.rebind(y=out, a=a)
        graph.replay()
    graph.rebind(source, device.buffer(-VALUES, storage="shared"))
    graph.rebind(staged, device.buffer(VALUES))
    graph.rebind(y=y)
    graph.replay()
    for out, a in zip([*outputs, y], [2, 3, 4, 5, -5], strict=True):
        np.testing.assert_array_equal(out.numpy(), a * base)


def test_log_says_how_many_messages_it_dropped(device, capfd):
    device.compile(CONFORMANCE)["logging"](0, grid=50 * 50_000)
    device.synchronize()
    *messages, last = capfd.readouterr().out.splitlines()
    assert last == f"({50_001 - len(messages)} more messages did not fit in the log)"
    assert len(set(messages)) == len(messages) > 30_000


def test_profile_times_follow_the_work(device):
    scale = device.compile(SCALE)["scale"]
    x, y = device.buffer(1 << 30), device.buffer(1 << 30)
    scale(x, y, 1, grid=1 << 28)
    with device.profile() as profile:
        for _ in range(2):
            scale(x, y, 1, grid=1 << 28)
            device.synchronize()
    first, second = profile.records
    assert first.start + first.duration <= second.start
    assert 1e-4 < first.duration < 1


def test_telemetry_is_measured(device):
    telemetry = device.telemetry()
    if telemetry.temperature is None:
        pytest.skip("NVML is not installed")
    assert 5 < telemetry.temperature < 110
    assert 0 <= telemetry.utilization <= 1


def test_a_kernel_started_early_reads_only_what_the_one_before_it_wrote(device):
    kernel = device.compile("""
        kernel void turn(device const uint* x, device uint* y, uint i [[thread_position_in_grid]],
                         uint n [[threads_per_grid]]) { y[i] = x[n - 1 - i] * 3 + (x[0] >> 7); }""")[
        "turn"
    ]
    for size in (100, 50_000, 1_000_003):
        expected = np.arange(1, size + 1, dtype=np.uint32) ** 2
        x, y = device.buffer(expected), device.empty(size, np.uint32)

        def steps(x=x, y=y, size=size):
            for _ in range(50):
                kernel(x, y, grid=size)
                kernel(y, x, grid=size)

        with device.record() as graph:
            steps()
        steps()
        graph.replay()
        for _ in range(200):
            expected = expected[::-1] * 3 + (expected[0] >> 7)
        np.testing.assert_array_equal(x.numpy(), expected)
