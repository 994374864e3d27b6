"""Software float64, as a Mac runs it, beside the same device's own doubles in our own kernels."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, seconds
from bench.matmul import without_vendor
from metalcore.compiler import tuning

POSES_ITSELF = True


def _stencil(xp: Any, u: Any, _: Any) -> Any:
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return 0.6 * u[1:-1, 1:-1] + 0.1 * around


# The function, the side of its arrays on a GPU, and the goal.
_CASES: dict[str, tuple[Callable[..., Any], int, float]] = {
    "five-point stencil": (_stencil, 4096, 0.4),
    "exp times sin": (lambda xp, a, b: xp.exp(a) * xp.sin(b), 4096, 0.25),
    "2-D FFT": (lambda xp, a, _: xp.fft.fft2(a.view(np.complex128)), 4096, 0.15),
    "matrix product": (lambda xp, a, b: a @ b, 2048, 0.12),
    "quotient": (lambda xp, a, b: a / b, 4096, 0),
}


def _seconds(device: mc.Device, function: Callable[..., Any], hosts: Any, expected: Any) -> float:
    arrays = [mc.asarray(host, device=device) for host in hosts]
    with tuning.at_once():
        got = function(mc, *arrays).read()
    np.testing.assert_allclose(got, expected, 1e-15, 1e-14 * abs(expected).max())
    return seconds(lambda: function(mc, *arrays), device.synchronize, calls=5, repeats=5)


def measure(device: mc.Device) -> Iterator[Result]:
    plain, posed = (mc.device(device, pose=pose) for pose in ("none", "apple"))
    if "float64" not in plain.features:
        return
    gpu, own = "gpu" in plain.features, without_vendor(plain)
    for name, (function, side, goal) in _CASES.items():
        side = side if gpu else side // 16
        hosts = np.random.default_rng(0).standard_normal((2, side, side))
        expected = function(np, *hosts)
        ours, theirs = (1 / _seconds(each, function, hosts, expected) for each in (posed, own))
        label = f"software float64: {name}, {side}²"
        yield Result(label, ours, "1/s", "its own doubles", theirs, goal if goal and gpu else None)
        if name == "matrix product" and "vendor_gemm" in plain.features:
            vendor = 1 / _seconds(plain, function, hosts, expected)
            yield Result(f"{label}, beside the vendor's", ours, "1/s", "cuBLAS", vendor)
