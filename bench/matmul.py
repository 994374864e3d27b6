"""Square matrix products, by our own kernels and by default, beside the platform's BLAS."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, seconds, torch_for

_GOALS = {"float32": (0.7, 0.95), "float16": (0.35, 0.95)}
"""On a GPU: for our MSL, and by default."""


def without_vendor(device: mc.Device) -> mc.Device:
    """The device as it is with METALCORE_VENDOR_GEMM=0."""
    other = mc.Device(device._handle)
    other.features = device.features - {"vendor_gemm"}
    return other


def _ours(device: mc.Device, hosts: list[Any], calls: int) -> float:
    a, b = (mc.asarray(host, device=device) for host in hosts)
    want = hosts[0][-8:].astype(np.float64) @ hosts[1]
    bound = max(mc.finfo(a.dtype).eps, 1e-5) * np.abs(want).max()
    np.testing.assert_allclose((a @ b)[-8:].read(), want, rtol=0, atol=bound)
    return seconds(lambda: a @ b, device.synchronize, calls=calls)


def _peer(device: mc.Device, hosts: list[Any], calls: int) -> tuple[str | None, float | None]:
    if "gpu" not in device.features:
        elapsed = seconds(lambda: hosts[0] @ hosts[1], calls=calls)
        time.sleep(0.3)  # OpenBLAS's threads spin on, and would take the cores from ours.
        return "OpenBLAS", elapsed
    if (peer := torch_for(device)) is None:
        return None, None
    torch, place, wait = peer.torch, peer.device, peer.wait
    torch.backends.cuda.matmul.allow_tf32 = False
    a, b = (torch.from_numpy(host).to(place) for host in hosts)
    multiply: Callable[[], object] = lambda: a @ b  # noqa: E731
    return "PyTorch", seconds(multiply, wait, calls=calls)


def measure(device: mc.Device) -> Iterator[Result]:
    gpu = "gpu" in device.features
    size = 4096 if gpu else 1024
    drawn = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    work = 2 * size**3 / 1e9
    for dtype in ("float32", "float16") if gpu else ("float32", "float64"):
        hosts = list(drawn.astype(dtype))
        calls = 20 if dtype == "float16" else 5
        name, elapsed = _peer(device, hosts, calls)
        goals = _GOALS[dtype] if gpu else (0.6 if dtype == "float32" else None, None)
        runs = [("our MSL", without_vendor(device), goals[0])]
        if "vendor_gemm" in device.features:
            runs.append(("default", device, goals[1]))
        for label, target, goal in runs:
            yield Result(
                f"matmul {size}³ {dtype}, {label}",
                work / _ours(target, hosts, calls),
                "GFLOP/s",
                name,
                elapsed and work / elapsed,
                at_least=goal if name else None,
            )
