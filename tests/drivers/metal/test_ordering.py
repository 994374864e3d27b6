"""Both ways of ordering work. On a Mac these run on the real GPU."""

from itertools import pairwise

import pytest

from drivers.metal import scenarios

pytestmark = pytest.mark.devices("metal")


@pytest.mark.parametrize("scenario", ["hazards", "random_mix", "arguments", "safe_math"])
def test_results_match_numpy(device, scenario):
    getattr(scenarios, scenario)(device)


def test_results_match_numpy_with_concurrent_encoders(device, run_on_metal):
    run_on_metal("scenarios.everything(device)", concurrent=True)


def test_timed_commands_outnumber_the_queue_and_do_not_overlap(device):
    kernel = device.compile(scenarios.SOURCE)["mix_in"]
    x, *ys = (device.buffer(4) for _ in range(5))
    with device.record() as graph:
        for i in range(2500):
            kernel(x, ys[i % 4], 1, grid=1)
    with device.profile() as profile:
        graph.replay()
    records = [record for record in profile.records if record.name == "mix_in"]
    assert len(records) == 2500
    assert all(a.start <= b.start for a, b in pairwise(records))
    assert sum(record.duration for record in records) > 0
