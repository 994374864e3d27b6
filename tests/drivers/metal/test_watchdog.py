"""Long work survives the simulator's watchdog, which stops a command buffer after half a second."""

import re
import time

import numpy as np
import pytest

import metalcore as mc
from metalcore import nn
from metalcore.compiler.emit import writer
from metalcore.llm import ops

pytestmark = pytest.mark.devices("metal")

SOURCE = """
kernel void count(device uint* visits, constant uint2& pitch,
                  uint3 position [[thread_position_in_grid]], uint3 origin [[grid_origin]],
                  uint3 size [[dispatch_threads_per_threadgroup]]) {
  const uint3 at = origin * size + position;
  visits[(at.z * pitch.y + at.y) * pitch.x + at.x] += 1;
}
"""


@pytest.fixture
def count(device, simulator, request):
    """A kernel of which the driver has learnt nothing."""
    device.synchronize()
    return device.compile(f"{SOURCE}// {request.node.name}\n")["count"]


@pytest.mark.parametrize("work", [1e11, 2e12, 1e15], ids=["slabs", "rows", "runs"])
def test_the_pieces_of_a_dispatch_cover_its_grid_once(device, simulator, count, work):
    grid = (401, 23, 9)
    visits = device.buffer(np.zeros(grid[::-1], np.uint32))
    with simulator.modelled({}) as model, device.profile() as profile:
        count(visits, grid[:2], grid=grid, threadgroup=(4, 2, 2), estimated_work=work)
        device.synchronize()
        assert model.dispatches["count"] > 1
    assert (visits.read() == 1).all()
    assert [record.grid for record in profile.records] == [grid]


def test_a_dispatch_with_no_estimate_is_stopped_and_explained(device, simulator, count):
    visits = device.buffer(4 << 16)
    with simulator.modelled({"count": 2 / 2**16}):
        count(visits, (1, 1), grid=2**16)
        with pytest.raises(mc.KernelError, match=r"'count' kept the GPU .* estimated_work"):
            device.synchronize()
        visits.fill(0)
        count(visits, (1, 1), grid=2**16, threadgroup=32, estimated_work=1e12)
        assert (visits.view(np.uint32).read() == 1).all()


def test_an_estimate_that_is_far_too_low_is_corrected(device, simulator, count):
    visits = device.buffer(4 << 16)
    with simulator.modelled({"count": 1 / 2**16}):
        count(visits, (1, 1), grid=2**16, threadgroup=32, estimated_work=1)
        with pytest.raises(mc.KernelError, match="run it again"):
            device.synchronize()
    visits.fill(0)
    with pytest.raises(ValueError, match="estimated_work of at least 0, got -1"):
        count(visits, (1, 1), grid=1, estimated_work=-1)
    with simulator.modelled({"count": 1 / 2**16}):
        count(visits, (1, 1), grid=2**16, threadgroup=32, estimated_work=1)
        assert (visits.view(np.uint32).read() == 1).all()


def test_slow_dispatches_that_nobody_has_timed_do_not_share(device, simulator, count):
    visits = device.buffer(4)
    with simulator.modelled({"count": 0.3}):
        with simulator.paused():
            for _ in range(20):
                count(visits, (1, 1), grid=1)
        assert visits.view(np.uint32).read()[0] == 20


def test_a_replay_of_10000_steps_survives(device, simulator, count):
    visits = device.buffer(4)
    with device.record() as graph:
        for _ in range(10_000):
            count(visits, (1, 1), grid=1)
    with simulator.modelled({"count": 2e-3}) as model:
        graph.replay()
        graph.replay()
        assert visits.view(np.uint32).read()[0] == 20_000
        assert 0.02 < model.longest < 0.1


def test_weights_stay_resident_through_a_pause(device, simulator, count):
    weights = device.buffer(1 << 20, pooled=False)
    count(weights, (1, 1), grid=1)
    device.synchronize()
    before = simulator.remapped_bytes()
    time.sleep(1.3)
    count(weights, (1, 1), grid=1)
    device.synchronize()
    assert simulator.resident_bytes() >= weights.nbytes
    assert simulator.remapped_bytes() == before


def survives(device, simulator, work, seconds):
    """Spreads each kernel's `seconds` over the threads that `work` gives it. None executes."""
    device.synchronize()
    with simulator.modelled({}, execute=False) as model:
        mc.eval(work())
        device.synchronize()
        threads = model.threads
    prices = {name: seconds[name] / threads[name] for name in seconds}
    with simulator.modelled(prices, execute=False) as model:
        mc.eval(work())
        device.synchronize()
        assert model.threads == threads
        assert 0 < model.longest < 0.25
        assert all(model.dispatches[name] > 2 * seconds[name] for name in seconds)


def test_a_float64_product_of_4096_cubed_survives(device, simulator):
    a, b = (mc.empty((4096, 4096), np.float64, device=device) for _ in range(2))
    survives(device, simulator, lambda: a @ b, {"matmul": 4096**3 / 5e9})


def test_a_long_prefill_survives(device, simulator):
    """One layer of an 8B model takes 8,192 more tokens after 24,576, at 0.5 T multiply-adds/s."""
    tokens, context, heads, size = 8192, 32768, 32, 128
    pages = nn.Pages.empty(context // 32, 8, size, page_size=32, device=device)
    places = np.arange(context // 32)[None], [0, tokens], np.arange(context - tokens, context)
    batch = nn.Batch(*(mc.asarray(each, np.int32, device=device) for each in places))
    q = mc.empty((tokens, heads, size), np.float32, device=device)
    weights = ops.Weights(np.zeros((4096, 4096 // 32 * 18), np.uint8), "Q4_0", device=device)

    def layer():
        return ops.matmul(weights, nn.paged_attention(q, pages, batch).reshape(tokens, -1))

    attention = tokens * (context - tokens / 2) * heads * 2 * size
    survives(
        device,
        simulator,
        layer,
        {"attention_tiles": attention / 5e11, "matmul": tokens * 4096**2 / 5e11},
    )


@pytest.mark.exhaustive
def test_a_long_generated_kernel_survives(device, simulator):
    x = mc.empty((1 << 17, 3), np.float32, device=device)

    def potential():
        return (1 / mc.sqrt(((x[:, None] - x) ** 2).sum(2) + 1)).sum(1)

    name = re.search(r"kernel void (\w+)", str(mc.explain(potential)))[1]
    survives(device, simulator, potential, {name: 1.5})


@pytest.mark.exhaustive
def test_a_generated_kernel_is_right_in_pieces(device, simulator, monkeypatch):
    monkeypatch.setattr(writer, "work_of", lambda body: 1e13)
    values = np.arange(300 * 1000, dtype=np.float32).reshape(300, 1000) % 97
    x = mc.asarray(values, device=device)
    for function in (lambda x: x[1:] - x[:-1], lambda x: x.sum(1), lambda x: x.T + 1):
        with simulator.modelled({}) as model:
            np.testing.assert_array_equal(function(x).read(), function(values))
            assert max(model.dispatches.values()) > 1
