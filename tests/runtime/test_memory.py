import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import metalcore as mc

MIB = 2**20
pytestmark = pytest.mark.usefixtures("limits_restored")


@pytest.fixture
def baseline(device):
    """The bytes that other tests still hold."""
    gc.collect()
    device.synchronize()
    device.trim()
    return device.memory().active


def test_statistics_follow_allocation_reuse_and_trimming(device, baseline):
    before = device.memory()
    buffer = device.buffer(3000, storage="private")
    assert device.memory().active - baseline == 4096
    del buffer
    assert (device.memory().active, device.memory().cached) == (baseline, 4096)
    device.buffer(4000, storage="private")
    device.buffer(4000, storage="shared")
    after = device.memory()
    assert (after.hits - before.hits, after.misses - before.misses) == (1, 2)
    assert after.peak >= baseline + 4096
    device.trim()
    assert device.memory().cached == 0


def test_an_unpooled_buffer_is_exact_and_never_cached(device, baseline):
    buffer = device.buffer(3001, pooled=False, label="weights")
    assert (device.memory().active - baseline, buffer.label) == (3001, "weights")
    del buffer
    assert device.memory().cached == 0


def test_the_cache_stays_under_its_limit_as_sizes_grow(device):
    device.set_cache_limit(64 * MIB)
    for step in range(1, 10_001):
        device.buffer(step * 4096)
        assert device.memory().cached <= 64 * MIB


def test_other_threads_dropped_memory_does_not_count_against_the_limit(device, baseline):
    def work(value):
        for _ in range(150):
            last = device.empty(2 * MIB)
            last.fill(value)
        return set(last.read().tolist())

    device.set_memory_limit(baseline + 18 * MIB)  # Each thread holds two at most.
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [{0}, {1}, {2}, {3}]


def test_the_memory_limit_refuses_and_the_device_goes_on(device, baseline):
    device.set_memory_limit(baseline + 10 * MIB)
    held = device.buffer(8 * MIB)
    with pytest.raises(mc.OutOfMemoryError, match="the memory limit is"):
        device.buffer(4 * MIB)
    held.fill(1)
    del held
    assert not device.buffer(10 * MIB - 1).numpy().any()


def test_temporaries_in_flight_do_not_pile_up(device, baseline):
    most = 0
    for _ in range(60):
        device.empty(16 * MIB).fill(1)
        most = max(most, device.memory().active)
    assert most - baseline <= 300 * MIB
