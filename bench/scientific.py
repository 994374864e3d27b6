"""Solvers, histograms and scatters, against CuPy and PyTorch on their GPUs and NumPy elsewhere."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, cupy_for, seconds

SLOW = True
Work = Callable[..., Any]
_SMALL = "100,000 of 8 x 8"


def _added_at(xp: Any, places: Any, terms: Any) -> Any:
    totals = xp.zeros(2**16, terms.dtype)
    xp.add.at(totals, places, terms)
    return totals


def _eigh(xp: Any, a: Any) -> Any:
    """The vectors are computed too, but their signs are free, so the values are compared."""
    values, vectors = xp.linalg.eigh(a)
    if xp is mc:
        mc.eval(values, vectors)
    return values


def _cases() -> Iterator[tuple[str, Work, list[Any]]]:
    rng = np.random.default_rng(0)

    def definite(*shape: int) -> Any:
        a = rng.standard_normal(shape, np.float32)
        return a + a.mT + np.float32(4 * shape[-1] ** 0.5) * np.eye(shape[-1], dtype=np.float32)

    large, small = definite(4096, 4096), definite(100_000, 8, 8)
    yield "solve, 4096 x 4096", lambda xp, a, b: xp.linalg.solve(a, b), [large, large[0].copy()]
    yield "cholesky, 4096 x 4096", lambda xp, a: xp.linalg.cholesky(a), [large]
    yield (
        f"solve, {_SMALL}",
        lambda xp, a, b: xp.linalg.solve(a, b),
        [small, small[::-1, :, :1].copy()],
    )
    yield f"eigh, {_SMALL}", _eigh, [small]
    medium = [definite(500, 500).astype(np.float64)]
    yield "inv, 500 x 500", lambda xp, a: xp.linalg.inv(a), medium
    yield "slogdet, 500 x 500", lambda xp, a: xp.linalg.slogdet(a)[1], medium
    yield "qr, 500 x 500", lambda xp, a: xp.linalg.qr(a)[0], medium
    yield "eigh, 500 x 500", _eigh, medium
    yield "svdvals, 500 x 500", lambda xp, a: xp.linalg.svd(a, compute_uv=False), medium
    values, places = rng.random(2**26, np.float32), rng.integers(2**16, size=2**26)
    yield "histogram, 2^26", lambda xp, x: xp.histogram(x, 256)[0], [values]
    yield "bincount, 2^26", lambda xp, x: xp.bincount(x), [places]
    yield "median, 2^26", lambda xp, x: xp.median(x), [values]
    yield "add.at, 2^26", _added_at, [places, values]


def _peer(cupy: Any, name: str) -> tuple[str, Any, Work, Work, Callable[[], None]]:
    """Its name and namespace, and how to upload, read and wait."""
    if not cupy:
        return "NumPy", np, np.asarray, np.asarray, lambda: None
    if _SMALL not in name:
        return "CuPy", cupy, cupy.asarray, cupy.asnumpy, cupy.cuda.runtime.deviceSynchronize
    import torch

    upload = partial(torch.asarray, device="cuda")
    return "PyTorch", torch, upload, lambda x: x.cpu().numpy(), torch.cuda.synchronize


def _evaluated(work: Work, *arrays: mc.Array) -> None:
    mc.eval(work(mc, *arrays))


def measure(device: mc.Device) -> Iterator[Result]:
    mc.set_default_device(device)
    try:
        for name, work, hosts in _cases():
            peer_name, peer, upload, read, wait = _peer(cupy_for(device), name)
            arrays, theirs = list(map(mc.asarray, hosts)), list(map(upload, hosts))
            got, expected = work(mc, *arrays).read(), read(work(peer, *theirs))
            assert abs(got - expected).max() <= 1e-3 * abs(expected).max(), name
            ours = seconds(
                partial(_evaluated, work, *arrays), device.synchronize, calls=1, repeats=3
            )
            other = seconds(partial(work, peer, *theirs), wait, calls=1, repeats=3)
            yield Result(name, 1 / ours, "calls/s", peer_name, 1 / other)
    finally:
        mc.set_default_device(None)
