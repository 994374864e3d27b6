"""Features and fallbacks on each Mac that the simulator poses as."""

import json

import pytest

pytestmark = pytest.mark.usefixtures("simulator")

ANY_APPLE_GPU = {"gpu", "unified_memory", "wrap"}
M1 = ANY_APPLE_GPU | {"bfloat", "simdgroup", "simdgroup_matrix", "atomic_float"}
FEATURES = {
    "recent": M1 | {"atomic_int64", "logging"},
    "m1": M1,
    "paravirtual": ANY_APPLE_GPU,
    "bare": {"gpu"},
}
LOGGING = """
    source = '''#include <metal_stdlib>
        using namespace metal;
        kernel void speak(constant int& n) { os_log_default.log("n is %d", n); }'''
"""


@pytest.mark.parametrize("concurrent", [False, True], ids=["serial", "concurrent"])
@pytest.mark.parametrize("pose", ["m1", "paravirtual"])
def test_older_and_virtual_macs_get_the_same_results(run_on_metal, pose, concurrent):
    run_on_metal("scenarios.everything(device)", pose=pose, concurrent=concurrent)


@pytest.mark.parametrize("pose", FEATURES)
def test_each_mac_reports_what_it_has(run_on_metal, pose):
    script = """
        import json
        big = device.buffer(1 << 20, storage="private")
        big.fill(1)
        device.synchronize()
        resident = simulator.resident_bytes()
        del big
        device.synchronize()
        device.trim()
        assert simulator.resident_bytes() == 0
        assert device.limits.recommended_memory > 0 and device.name.startswith("Simulated")
        print(json.dumps([list(device.features), resident, device.limits.compute_units,
                          device.telemetry()]))
    """
    features, resident, cores, telemetry = json.loads(run_on_metal(script, pose=pose).stdout)
    assert set(features) == FEATURES[pose]
    assert resident == (1 << 20 if pose == "recent" else 0)
    assert (cores, telemetry) == ((0, [None, None]) if pose == "paravirtual" else (8, [0, None]))


def test_messages_arrive_by_the_end_of_the_wait(run_on_metal):
    script = """
    for n in range(3):
        device.compile(source)["speak"](n, grid=1)
        device.synchronize()
        print("waited", flush=True)
    """
    result = run_on_metal(LOGGING + "    sys.stderr = sys.stdout" + script)
    assert result.stdout.splitlines() == [
        line for n in range(3) for line in (f"n is {n}", "waited")
    ]


@pytest.mark.parametrize("pose", ["m1", "paravirtual"])
def test_logging_is_refused_by_name_where_metal_has_none(run_on_metal, pose):
    result = run_on_metal(LOGGING + '    device.compile(source)["speak"]', pose=pose, check=False)
    assert "CompileError" in result.stderr
    assert "os_log needs the 'logging' feature" in result.stderr


def test_partial_threadgroups_are_refused_where_the_gpu_has_none(run_on_metal):
    script = """
        import pytest
        kernel = device.compile(scenarios.SOURCE)["mix_in"]
        x, y = (device.buffer(np.ones(8, np.uint32)) for _ in range(2))
        with pytest.raises(mc.KernelError, match="'mix_in'.*multiple of the threadgroup"):
            kernel(x, y, 0, grid=7, threadgroup=4)
            device.synchronize()
        x.copy_to(y)
        kernel(x, y, 0, grid=8, threadgroup=4)
        assert (y.read() == 32).all()
        with pytest.raises(ValueError, match="does not share the host's memory"):
            device.wrap(np.ones(8))
    """
    run_on_metal(script, pose="bare", concurrent=True)


def test_capture_holds_the_labelled_work_of_its_block(run_on_metal, tmp_path):
    trace = tmp_path / "café 'one'.gputrace"
    script = """
    import os, pytest
    path = os.environ["TRACE"]
    speak = device.compile(source)["speak"]
    weights = device.buffer(bytes(64), storage="private", label="weights")
    speak(1, grid=1)
    with device.capture(path):
        speak(2, grid=1)
        weights.fill(3)
        with pytest.raises(mc.Error, match="Already capturing"), device.capture(path + "2.gputrace"):
            pass
    speak(3, grid=1)
    for bad in (path, path + ".json"):
        with pytest.raises(ValueError, match="a new path that ends in .gputrace"), device.capture(bad):
            pass
    """
    run_on_metal(LOGGING + script, MTL_CAPTURE_ENABLED=1, TRACE=trace)
    assert (trace / "commands").read_text() == "dispatch speak\nfill weights\n"
