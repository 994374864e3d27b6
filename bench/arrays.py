"""Array code written for NumPy: an FDTD step, streaming operations, and the host's time for one."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, copy_bandwidth, cupy_for, seconds, warm


def yee_step(ex: Any, ey: Any, ez: Any, hx: Any, hy: Any, hz: Any, c: float = 0.5) -> None:
    """One step of Maxwell's equations in a vacuum, on Yee's grid with conducting walls."""
    hx[:, :-1, :-1] -= c * ((ez[:, 1:, :-1] - ez[:, :-1, :-1]) - (ey[:, :-1, 1:] - ey[:, :-1, :-1]))
    hy[:-1, :, :-1] -= c * ((ex[:-1, :, 1:] - ex[:-1, :, :-1]) - (ez[1:, :, :-1] - ez[:-1, :, :-1]))
    hz[:-1, :-1, :] -= c * ((ey[1:, :-1, :] - ey[:-1, :-1, :]) - (ex[:-1, 1:, :] - ex[:-1, :-1, :]))
    ex[:, 1:, 1:] += c * ((hz[:, 1:, 1:] - hz[:, :-1, 1:]) - (hy[:, 1:, 1:] - hy[:, 1:, :-1]))
    ey[1:, :, 1:] += c * ((hx[1:, :, 1:] - hx[1:, :, :-1]) - (hz[1:, :, 1:] - hz[:-1, :, 1:]))
    ez[1:, 1:, :] += c * ((hy[1:, 1:, :] - hy[:-1, 1:, :]) - (hx[1:, 1:, :] - hx[1:, :-1, :]))


class Peer:
    """CuPy on its GPU, else NumPy."""

    def __init__(self, device: mc.Device) -> None:
        cupy = cupy_for(device)
        self.name = "CuPy" if cupy else "NumPy"
        self.xp: Any = cupy or np
        self.wait: Callable[[], None] = cupy.cuda.Device().synchronize if cupy else lambda: None

    def take(self, array: mc.Array) -> Any:
        return self.xp.from_dlpack(array).copy() if self.name == "CuPy" else array.read()

    def host(self, array: Any) -> Any:
        return array.get() if self.name == "CuPy" else array


def _noise(device: mc.Device, shape: tuple[int, ...], dtype: Any, seed: int = 0) -> Any:
    counting = mc.arange(int(np.prod(shape)), device=device).reshape(shape)
    return (counting * (7919 + 2 * seed) % 1021).astype(dtype) / 1021


def _yee(device: mc.Device, peer: Peer, dtype: Any) -> Result:
    gpu = "gpu" in device.features
    n, calls, repeats = (256, 20, 5) if gpu and peer.name == "CuPy" else (128, 1, 7)
    ours = [_noise(device, (n, n, n), dtype, seed) for seed in range(6)]
    theirs = [peer.take(field) for field in ours]

    def steps(fields: list[Any]) -> None:
        for _ in range(calls):
            yee_step(*fields)

    steps(ours)
    steps(theirs)
    for field, expected in zip(ours, theirs, strict=True):
        assert bool((peer.take(field) == expected).all())
    warm(lambda: steps(ours), device.synchronize)
    took = seconds(lambda: steps(ours), device.synchronize, repeats=repeats) / calls
    theirs_took = seconds(lambda: steps(theirs), peer.wait, repeats=repeats) / calls
    goal = 3.5 if peer.name == "CuPy" else 3
    name = f"Yee FDTD step, {n}^3 {np.dtype(dtype)}"
    return Result(name, n**3 / took / 1e6, "Mcells/s", peer.name, n**3 / theirs_took / 1e6, goal)


def _streaming(device: mc.Device, peer: Peer) -> Iterator[Result]:
    gpu = "gpu" in device.features
    side = 16384 if peer.name == "CuPy" else 4096
    a, b = (_noise(device, (side, side), np.float32, seed) for seed in range(2))
    x, y = peer.take(a), peer.take(b)
    cube = (side // 32, side // 32, 1024)
    cases: list[tuple[str, float, Callable[[Any, Any], Any]]] = [
        ("add", 3, lambda a, b: a + b),
        ("sum", 1, lambda a, b: a.sum()),
        ("sum over rows", 1, lambda a, b: a.sum(axis=0)),
        ("sum over columns", 1, lambda a, b: a.sum(axis=1)),
        ("sum over the middle of 3 axes", 1, lambda a, b: a.reshape(cube).sum(axis=1)),
        ("sum over a last axis of 16", 17 / 16, lambda a, b: a.reshape(-1, 16).sum(axis=1)),
        ("sum over a first axis, to 16", 1, lambda a, b: a.reshape(-1, 16).sum(axis=0)),
        ("transposed copy", 2, lambda a, b: a.T.copy(order="C")),
    ]
    ceiling = copy_bandwidth(device) if gpu else 0.0
    for name, passes, case in cases:
        assert bool(peer.xp.allclose(peer.take(case(a, b)), case(x, y), rtol=1e-4)), name
        gigabytes = passes * a.nbytes / 1e9

        def ours(case: Any = case) -> None:
            mc.eval(case(a, b))

        def theirs(case: Any = case) -> None:
            case(x, y)

        warm(ours, device.synchronize)
        rate = gigabytes / seconds(ours, device.synchronize, calls=10 if gpu else 1, repeats=5)
        label = f"{name}, {a.nbytes >> 20} MiB"
        if gpu:
            yield Result(label, rate, "GB/s", "copy", ceiling, at_least=0.85)
        else:
            yield Result(label, rate, "GB/s", peer.name, gigabytes / seconds(theirs, repeats=5), 1)


def host_microseconds(work: Callable[[], object], wait: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        wait()
        start = time.perf_counter()
        for _ in range(300):
            work()
        times.append((time.perf_counter() - start) / 300)
    return float(np.median(times)) * 1e6


def tiny(device: mc.Device, peer: Peer) -> Iterator[Result]:
    """Each operation is launched: one that is deferred and then dropped would cost nearly nothing."""
    a, b = (mc.ones(16, mc.float32, device=device) for _ in "ab")
    x, y = peer.take(a), peer.take(b)
    launch = mc.eval
    cases: list[tuple[str, Callable[[], object], Callable[[], object]]] = [
        ("a + b", lambda: launch(a + b), lambda: x + y),
        ("a += b", lambda: launch(a.__iadd__(b)), lambda: x.__iadd__(y)),
        ("a[1:] * 2", lambda: launch(a[1:] * 2), lambda: x[1:] * 2),
        ("a.sum()", lambda: launch(a.sum()), lambda: x.sum()),
    ]
    for name, ours, theirs in cases:
        took = host_microseconds(ours, device.synchronize)
        theirs_took = host_microseconds(theirs, peer.wait)
        goal = 1 if peer.name == "CuPy" else None
        yield Result(
            f"host time of a tiny {name}", took, "us", peer.name, theirs_took, at_most=goal
        )
    np.testing.assert_array_equal(a.read(), peer.host(x))


def measure(device: mc.Device) -> Iterator[Result]:
    peer = Peer(device)
    yield _yee(device, peer, np.float32)
    yield _yee(device, peer, np.float64)
    yield from _streaming(device, peer)
    yield from tiny(device, peer)
