"""Solvers, histograms, scatters and NumPy views: against CuPy and PyTorch on their GPUs, else NumPy."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import metalcore as mc
from bench import Result, cupy_for, seconds

SLOW = True
Work = Callable[..., Any]


class Case(NamedTuple):
    name: str
    work: Work
    """Takes a namespace and the arrays. Only the last of several results is compared."""
    hosts: list[Any]
    goal: float
    """As a multiple of NumPy's speed."""
    gpu_peer: str = "CuPy"
    gpu_goal: float | None = None


def _added_at(xp: Any, places: Any, terms: Any) -> Any:
    totals = xp.zeros(2**16, terms.dtype)
    xp.add.at(totals, places, terms)
    return totals


def _solve(xp: Any, a: Any, b: Any) -> Any:
    return xp.linalg.solve(a, b)


def _eigh_of_many(xp: Any, a: Any) -> Any:
    if xp.__name__ != "torch":
        return xp.linalg.eigh(a)[::-1]
    # Its cuSOLVER routine fails for a larger batch.
    return xp.cat([xp.linalg.eigh(part)[0] for part in a.split(2**14)])


_MEDIUM: dict[str, Work] = {
    "solve": lambda xp, a: xp.linalg.solve(a, a[0]),
    "inv": lambda xp, a: xp.linalg.inv(a),
    "slogdet": lambda xp, a: xp.linalg.slogdet(a),
    "cholesky": lambda xp, a: xp.linalg.cholesky(a),
    "qr": lambda xp, a: xp.linalg.qr(a),
    "lstsq": lambda xp, a: xp.linalg.lstsq(a, a[0])[0],
    "pinv": lambda xp, a: xp.linalg.pinv(a),
    "eigh": lambda xp, a: xp.linalg.eigh(a)[::-1],
    "svdvals": lambda xp, a: xp.linalg.svdvals(a),
    "matrix_power": lambda xp, a: xp.linalg.matrix_power(a, 3),
}


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def definite(*shape: int) -> Any:
        a = rng.standard_normal(shape, np.float32)
        return a + a.mT + np.float32(4 * shape[-1] ** 0.5) * np.eye(shape[-1], dtype=np.float32)

    large, small = definite(4096, 4096), definite(100_000, 8, 8)
    yield Case("solve, 4096 x 4096", _solve, [large, large[0].copy()], 0.5)
    yield Case("cholesky, 4096 x 4096", _MEDIUM["cholesky"], [large], 0.5)
    sides = small[::-1, :, :1].copy()
    yield Case("solve, 100,000 of 8 x 8", _solve, [small, sides], 2, "PyTorch", 1)
    yield Case("eigh, 100,000 of 8 x 8", _eigh_of_many, [small], 2, "PyTorch", 1)
    values, places = rng.random(2**26, np.float32), rng.integers(2**16, size=2**26)
    yield Case("histogram, 2^26", lambda xp, x: xp.histogram(x, 256)[0], [values], 1)
    yield Case("bincount, 2^26", lambda xp, x: xp.bincount(x), [places], 1)
    yield Case("median, 2^26", lambda xp, x: xp.median(x), [values], 1)
    yield Case("add.at, 2^26", _added_at, [places, values], 1)
    medium = [definite(500, 500).astype(np.float64)]
    for name, work in _MEDIUM.items():
        yield Case(f"{name}, 500 x 500", work, medium, 1 / 3, "NumPy")


def _peer(cupy: Any, name: str) -> tuple[Any, Work, Work, Callable[[], None]]:
    """Its namespace, and how to upload, read and wait."""
    if name == "NumPy":
        return np, np.asarray, np.asarray, lambda: None
    if name == "CuPy":
        return cupy, cupy.asarray, cupy.asnumpy, cupy.cuda.runtime.deviceSynchronize
    import torch

    upload = partial(torch.asarray, device="cuda")
    return torch, upload, lambda x: x.cpu().numpy(), torch.cuda.synchronize


def _results(work: Work, xp: Any, *arrays: Any) -> tuple[Any, ...]:
    made = work(xp, *arrays)
    results = tuple(made) if isinstance(made, tuple) else (made,)
    if xp is mc:
        mc.eval(*results)
    return results


def compare(device: mc.Device, case: Case) -> Result:
    cupy = cupy_for(device)
    name, goal = (case.gpu_peer, case.gpu_goal or case.goal) if cupy else ("NumPy", case.goal)
    peer, upload, read, wait = _peer(cupy, name)
    ours = partial(_results, case.work, mc, *map(mc.asarray, case.hosts))
    theirs = partial(_results, case.work, peer, *map(upload, case.hosts))
    got, expected = ours()[-1].read(), read(theirs()[-1])
    assert abs(got - expected).max() <= 1e-3 * abs(expected).max(), case.name
    repeats = 15 if cupy else 3
    own = seconds(ours, device.synchronize, repeats=repeats)
    other = seconds(theirs, wait, repeats=repeats)
    return Result(case.name, 1 / own, "calls/s", name, 1 / other, at_least=goal)


def _relax(u: Any) -> None:
    for _ in range(10):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4


def viewed_stencils(device: mc.Device) -> Iterator[Result]:
    host = np.random.default_rng(0).random((2048, 2048), np.float32)
    expected = host.copy()
    _relax(expected)
    plain = seconds(partial(_relax, mc.asarray(host)), device.synchronize)
    for row in 0, 1024:
        view = (u := mc.asarray(host))[row].numpy(copy=False)
        _relax(u)
        assert np.array_equal(view, expected[row])
        held = seconds(partial(_relax, u), device.synchronize)
        name = f"stencil, 2048 x 2048, with a NumPy view of row {row}"
        yield Result(name, 10 / held, "steps/s", "no view", 10 / plain)


def measure(device: mc.Device) -> Iterator[Result]:
    mc.set_default_device(device)
    try:
        yield from (compare(device, case) for case in cases())
        if "unified_memory" in device.features:
            yield from viewed_stencils(device)
    finally:
        mc.set_default_device(None)
