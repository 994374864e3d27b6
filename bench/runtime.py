"""What the runtime itself costs: calls, round trips, allocation, bandwidth and graphs."""

import statistics
import timeit
from collections.abc import Iterator
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, copy_bandwidth, cupy_for, seconds

_CUDA_SAXPY = """
extern "C" __global__ void saxpy(const float* x, float* y, float a) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = a * x[i] + y[i];
}"""
_CALLS = 20_000


def _saxpy(device: mc.Device) -> mc.Kernel:
    return device.builtin("probe/memory.metal", "saxpy")


def _call_time(device: mc.Device) -> float:
    """Microseconds a call, with the wait at the end counted, so that no work hides in the queue."""
    kernel = _saxpy(device)
    x, y = device.buffer(np.ones(1, np.float32)), device.buffer(np.zeros(1, np.float32))
    elapsed = seconds(lambda: kernel(x, y, 1.0, grid=1), device.synchronize, calls=_CALLS)
    assert device.driver == "null" or y.numpy()[0] == 7 * _CALLS + 1
    return elapsed * 1e6


def _calls(device: mc.Device, cupy: Any) -> Iterator[Result]:
    yield Result(
        "queued call from Python, null driver", _call_time(mc.device("null")), "us", at_most=1
    )

    kernel = _saxpy(device)
    host = np.ones(1, np.float32)
    x, y = device.buffer(host), device.buffer(host)

    def ours() -> None:
        kernel(x, y, 1.0, grid=1)
        device.synchronize()

    if cupy:
        raw, one = cupy.RawKernel(_CUDA_SAXPY, "saxpy"), (1,)
        arguments = (cupy.asarray(host), cupy.asarray(host), np.float32(1))
        wait = cupy.cuda.get_current_stream().synchronize
        name, goal = "CuPy RawKernel", 0.8
        call = seconds(lambda: raw(one, one, arguments), wait, calls=_CALLS)
        trip = seconds(lambda: (raw(one, one, arguments), wait()), calls=2000)
    else:
        name, goal = "NumPy add", None
        call = trip = seconds(lambda: np.add(host, 1.0, out=host), calls=_CALLS)
    yield Result(
        "queued call from Python", _call_time(device), "us", name, call * 1e6, at_most=goal
    )
    yield Result("call and wait", seconds(ours, calls=2000) * 1e6, "us", name, trip * 1e6)


def _statement(text: str, **names: Any) -> float:
    """Median seconds, with no Python function around it, which would be a fifth of the time."""
    return statistics.median(timeit.repeat(text, number=_CALLS, repeat=15, globals=names)) / _CALLS


def _allocation(device: mc.Device, cupy: Any) -> Iterator[Result]:
    ours = _statement("buffer(4096, storage='private')", buffer=device.buffer) * 1e6
    if cupy:
        name, goal = "CuPy's pool", 0.5
        peer = _statement("malloc(4096)", malloc=cupy.get_default_memory_pool().malloc)
    else:
        name, goal, peer = "NumPy empty", None, _statement("empty(4096, 'u1')", empty=np.empty)
    yield Result(
        "pooled private allocation and release", ours, "us", name, peer * 1e6, at_most=goal
    )


def _bandwidth(device: mc.Device, cupy: Any) -> Iterator[Result]:
    size = 2**26
    host_x, host_y = np.random.default_rng(0).random((2, size), np.float32)
    x, y = device.buffer(host_x), device.buffer(host_y)
    kernel = _saxpy(device)
    kernel(x, y, 2.0, grid=size)
    np.testing.assert_array_equal(y.read(), 2 * host_x + host_y)

    moved = 3 * x.nbytes / 1e9
    ours = moved / seconds(lambda: kernel(x, y, 2.0, grid=size), device.synchronize, calls=10)
    name = "saxpy on 2^26 floats"
    if "gpu" in device.features:
        yield Result(name, ours, "GB/s", "the device's copy", copy_bandwidth(device), at_least=0.9)
    else:
        scratch = np.empty_like(host_x)
        peer = seconds(lambda: np.add(np.multiply(host_x, 2, out=scratch), host_y, out=host_y))
        yield Result(name, ours, "GB/s", "NumPy", moved / peer, at_least=1.5)

    def rate(work: Any, wait: Any = device.synchronize) -> float:
        return x.nbytes / 1e9 / seconds(work, wait, repeats=3)

    if cupy:
        theirs = cupy.asarray(host_x)
        up = rate(lambda: theirs.set(host_x), cupy.cuda.Device().synchronize)
        name, down = "CuPy", rate(theirs.get)
    else:
        name, up, down = "NumPy", rate(lambda: np.copyto(host_y, host_x)), rate(host_x.copy)
    yield Result("write 256 MiB", rate(lambda: x.write(host_x)), "GB/s", name, up)
    yield Result("read 256 MiB into a new array", rate(x.read), "GB/s", name, down)


def _graph(device: mc.Device, cupy: Any) -> Iterator[Result]:
    count, size, replays = 1000, 256, 20
    kernel = _saxpy(device)
    x, y = device.buffer(np.ones(size, np.float32)), device.buffer(np.zeros(size, np.float32))
    with device.record() as graph:
        for _ in range(count):
            kernel(x, y, 1.0, grid=size)
    ours = seconds(graph.replay, device.synchronize, calls=replays) * 1e6
    assert (y.numpy() == count * (7 * replays + 1)).all()

    name = "replay of 1,000 small dependent dispatches"
    if not cupy:
        yield Result(name, ours, "us")
        return
    raw = cupy.RawKernel(_CUDA_SAXPY, "saxpy")
    arguments = (cupy.ones(size, "f"), cupy.zeros(size, "f"), np.float32(1))
    raw((1,), (size,), arguments)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(count):
            raw((1,), (size,), arguments)
        bare = stream.end_capture()
        peer = seconds(bare.launch, stream.synchronize, calls=replays) * 1e6
    yield Result(name, ours, "us", "a bare CUDA graph", peer, at_most=1.1)


def measure(device: mc.Device) -> Iterator[Result]:
    for part in (_calls, _allocation, _bandwidth, _graph):
        yield from part(device, cupy_for(device))
