"""From source to a finished first call, each time in a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import metalcore as mc
from bench import Result, cupy_for

_OURS = """
import sys, time, numpy as np, metalcore as mc
device = mc.device(sys.argv[1])
y = device.buffer(np.ones(1024, np.float32))
device.synchronize()
start = time.perf_counter()
device.compile('''#include <metal_stdlib>
    using namespace metal;
    kernel void scale(device float* y, uint i [[thread_position_in_grid]]) { y[i] *= %s; }
    ''' % sys.argv[2])["scale"](y, grid=1024)
device.synchronize()
print(time.perf_counter() - start)
assert (y.numpy() == int(sys.argv[2])).all()
"""

_CUPY = """
import sys, time, numpy as np, cupy
y = cupy.asarray(np.ones(1024, np.float32))
start = time.perf_counter()
source = 'extern "C" __global__ void scale(float* y) { y[threadIdx.x] *= %s; }' % sys.argv[2]
cupy.RawKernel(source, "scale")((1,), (1024,), (y,))
cupy.cuda.Device().synchronize()
print(time.perf_counter() - start)
assert (y.get() == int(sys.argv[2])).all()
"""


def _cold_and_warm(script: str, device: mc.Device) -> list[float]:
    """Median milliseconds for three new kernels, and then for the same three again."""
    with tempfile.TemporaryDirectory() as cache:
        folders = ("METALCORE_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
        environment = os.environ | dict.fromkeys(folders, cache)
        commands = [[sys.executable, "-c", script, device.id, factor] for factor in "357"]
        return [
            1e3
            * statistics.median(
                float(subprocess.check_output(c, env=environment)) for c in commands
            )
            for _ in range(2)
        ]


def measure(device: mc.Device) -> Iterator[Result]:
    names = ("first call of a new kernel", "first call in a new process with a warm cache")
    ours = _cold_and_warm(_OURS, device)
    if cupy_for(device):
        for name, value, peer in zip(names, ours, _cold_and_warm(_CUPY, device), strict=True):
            yield Result(name, value, "ms", "CuPy RawKernel", peer)
    else:
        for name, value, goal in zip(names, ours, (500, 20), strict=True):
            yield Result(name, value, "ms", at_most=goal)
