import os
import signal
import subprocess
import sys
import time

import pytest

SCRIPT = """
import numpy as np, metalcore as mc
device = mc.device()
x = device.buffer(np.ones(4, np.int32))
print("compiling", flush=True)
for factor in (3, 5, 7):
    source = "kernel void k(device int* x, uint i [[thread_position_in_grid]]) { x[i] *= FACTOR; }"
    device.compile(source, defines={"FACTOR": factor})["k"](x, grid=4)
print(*x.numpy())
"""


@pytest.mark.devices("cpu", "cuda")
def test_processes_killed_while_they_compile_harm_neither_the_rest_nor_the_next(device, tmp_path):
    environment = {
        "METALCORE_CACHE_DIR": str(tmp_path / "cache"),
        "METALCORE_DEVICE": device.id,
        "TMPDIR": str(tmp_path),
    }

    def start():
        return subprocess.Popen(
            [sys.executable, "-c", SCRIPT],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    processes = [start() for _ in range(8)]
    for victim, delay in zip(processes, (0, 0.01, 0.05), strict=False):
        assert victim.stdout.readline() == "compiling\n"
        time.sleep(delay)
        os.killpg(victim.pid, signal.SIGKILL)
    outputs = [process.communicate()[0] for process in processes]
    assert outputs[3:] == ["compiling\n105 105 105 105\n"] * 5
    assert start().communicate()[0] == "compiling\n105 105 105 105\n"
