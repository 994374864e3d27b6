import subprocess
import sys

USERS_TEST = """
def test_writes_past_the_end(metal_device):
    source = "kernel void k(device int* out, uint i [[thread_position_in_grid]]) { out[2 * i] = 1; }"
    metal_device.compile(source)["k"](metal_device.buffer(16), grid=3)
"""


def run_pytest(folder, *options):
    (folder / "test_mine.py").write_text(USERS_TEST)
    command = [sys.executable, "-m", "pytest", "-v", "-p", "metalcore.pytest_plugin", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_sanitizer_fails_a_test_that_passes_by_luck(tmp_path):
    output = run_pytest(tmp_path, "--metal-device=cpu", "--metal-sanitize").stdout
    assert "[cpu] PASSED" in output and "[sanitize] FAILED" in output
    assert "KernelError" in output


def test_an_unknown_device_is_a_usage_error(tmp_path):
    assert "--metal-device: device: expected" in run_pytest(tmp_path, "--metal-device=tpu").stderr
