import itertools
import json

import numpy as np
import pytest

import metalcore as mc

TUNABLE = """
kernel void add(device float* y, constant float& a, uint i [[thread_position_in_grid]]) {
  uint state = i + 1;
  for (int n = 0; n < WASTE; ++n) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
  y[i] += state ? a : 0;
}"""


def test_a_profile_has_each_command_of_its_block_in_order(device, lib, floats, tmp_path):
    x, y = floats([1, 2]), floats([0, 0])
    with device.record() as graph:
        lib["saxpy"](x, y, 1, grid=2)
    y.fill(0)
    with device.profile() as profile:
        lib["slow_copy"](x, y, 3_000_000, grid=2)
        y.copy_to(x)
        for _ in range(70):
            graph.replay()
    y.fill(0)

    records = profile.records
    assert [record.name for record in records] == ["slow_copy", "copy"] + ["saxpy"] * 70
    assert records[0].grid == (2, 1, 1)
    assert all(0 <= a.start <= b.start and a.duration >= 0 for a, b in itertools.pairwise(records))
    assert records[0].duration > 0
    rows = {line.split()[0]: line.split()[1] for line in profile.table().splitlines()}
    assert rows == {"kernel": "calls", "slow_copy": "1", "copy": "1", "saxpy": "70"}

    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["dur"] for event in slices] == pytest.approx([r.duration * 1e6 for r in records])


def test_benchmark_runs_warm_ups_and_repeats(lib, floats):
    host, y = np.ones(4, np.float32), floats([0] * 4)
    assert lib["saxpy"].benchmark(host, y, 1, grid=4, warmup=2, repeats=5) >= 0
    assert y.numpy().tolist() == [7] * 4


def test_capture_says_what_it_needs(device, tmp_path):
    if "capture" in device.features:
        pytest.skip("the device can capture")
    with (
        pytest.raises(mc.Error, match="'capture' feature"),
        device.capture(tmp_path / "a.gputrace"),
    ):
        pass


@pytest.mark.devices("cpu", "cuda")
def test_autotune_passes_over_bad_candidates_spares_its_arguments_and_remembers(
    device, floats, monkeypatch, tmp_path
):
    monkeypatch.setenv("METALCORE_CACHE_DIR", str(tmp_path))
    y = floats(np.zeros(64))
    options = {"threadgroups": [4096, 32], "defines": {"WASTE": [100_000, "?", 0]}, "repeats": 3}
    tuned = mc.autotune(TUNABLE, "add", y, 1.0, grid=64, **options)
    assert (tuned.defines, tuned.threadgroup, tuned.remembered) == ({"WASTE": 0}, 32, False)
    assert not y.numpy().any()

    before = device.counters().commands
    again = mc.autotune(TUNABLE, "add", y, 2.0, grid=lambda defines, size: 64, **options)
    assert again.remembered and device.counters().commands == before
    again(y, 2.0)
    assert (y.numpy() == 2).all()
    with pytest.raises(ValueError, match="threadgroup of 1 to"):
        mc.autotune(TUNABLE, "add", y, 1.0, grid=64, threadgroups=[4096], defines={"WASTE": [0]})


@pytest.mark.devices("cpu")
def test_a_profile_marks_the_kernels_that_emulate_float64(device):
    def marks(where, dtype):
        x = mc.asarray(np.ones((4, 4), dtype), device=where)
        with where.profile() as profile:
            mc.eval(mc.exp(x), x @ x)
        assert ("(software float64)" in profile.table()) == profile.records[0].emulates_float64
        return [record.emulates_float64 for record in profile.records]

    posed = mc.device(device, pose="apple")
    assert all(marks(posed, np.float64))
    assert not any(marks(posed, np.complex64))
    assert not any(marks(mc.device(device, pose="none"), np.float64))
