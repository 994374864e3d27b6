"""Long work survives the simulator's watchdog, which stops a command buffer after half a second."""

import time

import numpy as np
import pytest

import metalcore as mc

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
