import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import metalcore as mc

SAXPY = """
    def double(device):
        y = np.ones(100_000, np.float32)
        device.builtin("probe/memory.metal", "saxpy")(y, y, 1, grid=y.size)
        return y.sum()
"""


def test_each_device_is_one_object_with_a_unique_id(device):
    assert mc.device(device.id) is mc.device(device) is pickle.loads(pickle.dumps(device)) is device
    ids = [other.id for other in [*mc.devices(), mc.device("cpu", sanitize=True)]]
    assert ids.count(device.id) == 1
    assert device.limits.max_threads_per_threadgroup >= device.limits.simd_width == 32


def test_the_default_device_can_be_chosen(run_python):
    run_python(
        """
        assert mc.device() is mc.device("null")
        mc.set_default_device("cpu:0")
        assert mc.device() is mc.device("cpu") is not mc.device("cpu", sanitize=True)
        mc.set_default_device(None)
        assert mc.device().driver == "null"
        """,
        METALCORE_DEVICE="null",
    )
    run_python("assert 'sanitizer' in mc.device().features", METALCORE_SANITIZE=1)


def test_a_posed_device_opens_beside_the_plain_one(run_python):
    plain, posed = mc.device("cpu", pose="none"), mc.device("cpu", pose="apple")
    assert posed is mc.device("cpu@apple") is mc.device(plain, pose="apple") is not plain
    assert pickle.loads(pickle.dumps((plain, posed))) == (plain, posed)
    assert {"sanitizer", "apple_pose"} <= mc.device(posed, sanitize=True).features
    assert posed.features - plain.features == {"apple_pose", "gpu"}
    assert plain.features - posed.features == {"float64", "denormals", "wide_vectors"}
    extended = "#ifdef METALCORE_NATIVE_DOUBLE\n#error extended\n#endif\nkernel void k() {}"
    assert list(posed.compile(extended)) == ["k"]
    with pytest.raises(mc.CompileError, match="extended"):
        plain.compile(extended)
    with pytest.raises(ValueError, match="expected the pose 'apple' or 'none', got 'pear'"):
        mc.device("cpu", pose="pear")
    script = """
        assert mc.device().id == "cpu:0@apple" and mc.device() in mc.devices()
        assert mc.device(pose="none").id == "cpu:0"
    """
    run_python(script, METALCORE_POSE="apple", METALCORE_DEVICE="cpu")


def test_a_device_that_is_not_there_says_why():
    with pytest.raises(ValueError, match=r"'cpu:0'.*got 'tpu'"):
        mc.device("tpu")
    with pytest.raises(ValueError, match="index below 1"):
        mc.device("cpu:1")
    with pytest.raises(ValueError, match="expected 'cpu' with sanitize"):
        mc.device("null", sanitize=True)
    if all(device.driver != "cuda" for device in mc.devices()):
        with pytest.raises(mc.Error, match=r"'cuda' is not available: .*(libcuda|NVRTC|NVIDIA)"):
            mc.device("cuda")


def test_telemetry_is_measured_or_none(device):
    utilization, temperature = device.telemetry()
    assert utilization is None or 0 <= utilization <= 1
    assert temperature is None or 0 < temperature < 130


def test_eight_threads_each_count_to_ten_thousand(lib, floats):
    one = floats([1])

    def count(_):
        total = floats([0])
        for _ in range(10_000):
            lib["saxpy"](one, total, 1.0, grid=1)
        return total.numpy()[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count, range(8))) == [10_000] * 8


def test_a_forked_child_gets_an_error_or_a_working_device(device, run_python):
    script = """
    import os
    device = mc.device()
    buffer = device.buffer(16)
    assert double(device) == 200_000
    buffer.fill(1)
    if (child := os.fork()) == 0:
        for inherited in (buffer.numpy, device.synchronize, lambda: double(device)):
            try:
                inherited()
            except mc.Error as error:
                assert "spawn" in str(error)
            else:
                raise AssertionError("the parent's device ran in the child")
        assert double(mc.device("cpu")) == 200_000
    else:
        assert os.waitpid(child, 0)[1] == 0
        assert double(device) == 200_000
    """
    run_python(SAXPY + script, METALCORE_DEVICE=device.id)


def test_a_wait_lets_threads_run_and_ctrl_c_ends_it(run_python, kernels_path):
    result = run_python(f"""
        import os, pathlib, signal, threading
        device = mc.device("cpu")
        x = device.buffer(4)
        device.compile(pathlib.Path({str(kernels_path)!r}))["slow_copy"](x, x, 2**62, grid=1)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            device.synchronize()
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert result.stdout == "interrupted\n"


def test_work_queued_at_exit_finishes(run_python, kernels_path, tmp_path):
    run_python(f"""
        import pathlib, time
        device = mc.device("cpu")
        copy = device.compile(pathlib.Path({str(kernels_path)!r}))["slow_copy"]
        file = np.memmap({str(tmp_path / "result")!r}, np.uint8, "w+", shape=4)
        x, y = device.buffer(b"done").view(None), device.buffer(4)
        seconds = copy.benchmark(x, y, 10**7, grid=1, warmup=1, repeats=2)
        copy(x, device.wrap(file).view(None), int(3 * 10**7 / seconds), grid=1)
    """)
    assert (tmp_path / "result").read_bytes() == b"done"


def test_ctrl_c_outside_a_wait_does_not_leave_the_exit_waiting(run_python, kernels_path):
    script = f"""
        import pathlib
        device = mc.device("cpu")
        x = device.buffer(4)
        device.compile(pathlib.Path({str(kernels_path)!r}))["slow_copy"](x, x, 2**62, grid=1)
        raise KeyboardInterrupt
    """
    assert run_python(script, check=False).stderr.endswith("KeyboardInterrupt\n")


def test_exit_is_clean_with_work_queued_and_a_daemon_thread_busy(run_python):
    script = """
    import threading
    device = mc.device("cpu")
    kept = device.wrap(np.zeros(1000)), device.buffer(2**20).numpy()
    kept[0].fill(1)
    def forever():
        while double(device): pass
    double(device)
    threading.Thread(target=forever, daemon=True).start()
    """
    assert run_python(SAXPY + script).stderr == ""
