"""Optional buffers, grids from the device, grids that are too long, and completions."""

import asyncio
import threading

import numpy as np
import pytest

import metalcore as mc

SOURCE = """
kernel void add(device float* y, device const float* bias, constant float& a, uint i [[thread_position_in_grid]]) {
  y[i] += a + (bias ? bias[i] : 0);
}
kernel void plan(device uint* groups, constant uint& n) { groups[0] = n; groups[1] = groups[2] = 1; }
"""


@pytest.fixture
def library(device):
    return device.compile(SOURCE)


def test_none_is_a_null_pointer(device, library):
    y = np.zeros(2, np.float32)
    library["add"](y, None, 1.0, grid=2)
    library["add"](y, np.float32([10, 20]), 1.0, grid=2)
    library["add"](y, bias=None, a=1.0, grid=2)
    assert y.tolist() == [13, 23]
    with pytest.raises(TypeError, match=r"'a'.* only a pointer can be null"):
        library["add"](y, None, None, grid=2)
    with pytest.raises(ValueError, match=r"'y'.* at least 2 elements"):
        library["add"](None, None, 1.0, grid=2)


def test_groups_may_come_from_an_earlier_kernel(device, library):
    y, groups = device.buffer(np.zeros(16, np.float32)), device.buffer(16).slice(4, 12)
    for n in (3, 0, 1):
        library["plan"](groups, n, grid=1)
        library["add"](y, None, 1.0, groups=groups, threadgroup=4)
    with device.record() as graph:
        library["plan"](groups, 2, grid=1)
        library["add"](y, None, 10.0, groups=groups, threadgroup=4)
    graph.replay()
    graph.rebind(n=4)
    graph.replay()
    assert y.numpy().tolist() == [22] * 4 + [21] * 4 + [11] * 4 + [10] * 4


def test_wrong_groups_are_refused(device, library):
    y = device.buffer(64)
    for groups, threadgroup, error, message in [
        (device.buffer(8), 4, ValueError, "3 aligned uint32"),
        (device.buffer(np.zeros(3, np.float32)), 4, TypeError, "uint32, got float32"),
        (device.buffer(12), None, TypeError, "a threadgroup size"),
    ]:
        with pytest.raises(error, match=message):
            library["add"](y, None, 1.0, groups=groups, threadgroup=threadgroup)


@pytest.mark.not_on("metal")
def test_too_many_groups_from_the_device_fail_that_dispatch(device, library):
    library["add"](
        device.buffer(64), None, 1.0, groups=device.buffer(np.uint32([5, 1, 1])), threadgroup=4
    )
    with pytest.raises(mc.KernelError, match=r"'y'.* at least 20 elements .* got 16"):
        device.synchronize()


def test_a_grid_longer_than_a_buffer_is_refused(device, library):
    y = device.buffer(np.zeros(10, np.float32))
    with device.record() as graph:
        library["add"](y, None, 1.0, grid=10)
    before = device.counters().commands
    for launch in ({"grid": 12}, {"groups": 3, "threadgroup": 4}):
        with pytest.raises(ValueError, match=r"argument 'y' .* at least 12 elements .* got 10"):
            library["add"](y, None, 1.0, **launch)
    with pytest.raises(ValueError, match=r"at least 10 elements .* got 2"):
        graph.rebind(y=device.empty(8))
    assert device.counters().commands == before


BODIES = {
    "y[i] = 1;": True,
    "y[1] = y[p.y];": True,
    "const int n = p.x; { y[n] += 1; }": True,
    "atomic_store_explicit(&counts[i], 1, memory_order_relaxed);": True,
    "y[i] = 1; if (i < 2) y[0] = 2;": True,
    "if (i >= 2) return; y[i] = 1;": False,
    "if (i < 2) y[i] = 1; else y[0] = 1;": False,
    "i < 2 && (y[i] = 1);": False,
    "y[0] = i < 2 ? y[i] : 0;": False,
    "i %= 2; y[i] = 1;": False,
    "halve(i); halve(i); y[i] = 1;": False,
    "y -= i; y[i] = 1;": False,
    "{ uint i = 0; y[i] = 1; }": False,
    "for (; i < 2; i += 4) y[i] = 1;": False,
    "device float& r = y[i]; device float* q = &y[i]; if (i < 2) r = *q;": False,
    "put(y[i], i < 2);": False,
    "float unused = y[i]; if (i < 2) y[0] = unused;": False,
}


@pytest.mark.parametrize("body", BODIES)
def test_only_a_certain_overrun_is_refused(body):
    kernel = mc.device("null").compile(f"""#include <metal_stdlib>
        using namespace metal;
        void halve(thread uint& n) {{ n /= 2; }}
        void put(device float& to, bool wanted) {{ if (wanted) to = 1; }}
        kernel void k(device float* y, device atomic_uint* counts, uint i [[thread_position_in_grid]],
                      uint2 p [[thread_position_in_grid]]) {{ {body} }}""")["k"]
    buffer = kernel.device.buffer(8)
    try:
        kernel(buffer, buffer, grid=(4, 4))
    except ValueError:
        assert BODIES[body]
    else:
        assert not BODIES[body]


def test_a_completion_is_a_future_of_the_work_so_far(device, library):
    y = device.buffer(np.zeros(1 << 16, np.float32))
    library["add"](y, None, 2.0, grid=1 << 16)
    seen, called = [], threading.Event()
    future = device.completion()
    future.add_done_callback(lambda _: (seen.append(y.read().sum()), called.set()))
    assert future.result(timeout=60) is None
    assert called.wait(60)
    assert seen == [2 << 16]

    async def awaited():
        library["add"](y, None, 1.0, grid=1)
        await asyncio.wrap_future(device.completion())
        return y.read()[0]

    assert asyncio.run(awaited()) == 3


@pytest.mark.devices("cpu")
def test_a_completion_fails_with_its_work(device, library):
    library["add"](
        device.buffer(4), None, 1.0, groups=device.buffer(np.uint32([2, 1, 1])), threadgroup=1
    )
    assert isinstance(device.completion().exception(timeout=60), mc.KernelError)
