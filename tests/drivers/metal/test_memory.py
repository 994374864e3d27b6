import json

import numpy as np
import pytest

from drivers.metal import scenarios

pytestmark = pytest.mark.devices("metal")


def test_100000_dispatches_on_a_thread_with_no_pool_stay_flat(simulator, run_on_metal):
    script = """
        import json, threading
        kernel = device.compile(scenarios.SOURCE)["mix_in"]
        x, y = (device.buffer(np.zeros(1, np.uint32)) for _ in range(2))
        samples = []

        def work():
            for _ in range(6):
                for _ in range(20_000):
                    kernel(x, y, 1, grid=1)
                device.synchronize()
                with open("/proc/self/statm") as pages:
                    samples.append((simulator.live_objects(), int(pages.read().split()[1]) * 4096))

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        print(json.dumps([samples, int(y.read()[0])]))
    """
    samples, result = json.loads(run_on_metal(script).stdout)
    objects, resident = zip(*samples, strict=True)
    assert result == (pow(31, 120_000, 30 << 32) - 1) // 30
    assert len(set(objects)) == 1
    assert resident[-1] - resident[0] < 16 << 20


@pytest.mark.parametrize("start", [0, 1, 1023, 4095, 4097])
def test_a_wrapped_range_need_not_start_or_end_on_a_page(device, tmp_path, start):
    memory = np.memmap(tmp_path / "words", np.uint32, "w+", shape=10_000)
    memory[:] = expected = np.arange(10_000, dtype=np.uint32)
    part = slice(start, start + 5001)
    ones = device.buffer(np.ones(5001, np.uint32))
    device.compile(scenarios.SOURCE)["mix_in"](ones, device.wrap(memory[part]), 0, grid=5001)
    device.synchronize()
    expected[part] = expected[part] * 31 + 1
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("start", [0, 1], ids=["blit", "kernel"])
def test_a_fill_of_over_a_gibibyte_is_split_and_whole(device, start):
    size = (1 << 30) + 4096
    buffer = device.buffer(size, pooled=False)
    with device.record() as graph:
        buffer.slice(start, size - 8).fill(7)
    graph.replay()
    result = buffer.numpy()
    assert result[start : start + size - 8].min() == 7
    assert not result[:start].any() and not result[start + size - 8 :].any()
