"""Scans, sorts and searches, against CuPy on its GPUs and against NumPy elsewhere."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, cupy_for, seconds

Work = Callable[[Any, Any], Any]
_CASES: list[tuple[str, str, Work]] = [
    ("cumsum", "int64", lambda xp, x: xp.cumsum(x)),
    ("cumsum", "float32", lambda xp, x: xp.cumsum(x)),
    ("cumsum down columns", "float32", lambda xp, x: xp.cumsum(x.reshape(-1, 4096), axis=0)),
    ("nonzero", "float32", lambda xp, x: xp.flatnonzero(x > 0)),
    ("sort", "float32", lambda xp, x: xp.sort(x)),
    ("sort", "float64", lambda xp, x: xp.sort(x)),
    ("argsort", "float32", lambda xp, x: xp.argsort(x)),
    ("sort rows of 1,024", "float32", lambda xp, x: xp.sort(x.reshape(-1, 1024))),
    ("sort rows of 32", "float32", lambda xp, x: xp.sort(x.reshape(-1, 32))),
    ("searchsorted", "int64", lambda xp, x: xp.searchsorted(xp.arange(-(2**19), 2**19), x)),
]


def measure(device: mc.Device) -> Iterator[Result]:
    cupy = cupy_for(device)
    peer, peer_name = (cupy, "CuPy") if cupy else (np, "NumPy")
    wait = cupy.cuda.runtime.deviceSynchronize if cupy else lambda: None
    size = 2**24 if cupy else 2**22
    normal = np.random.default_rng(0).standard_normal(size) * 2**17
    mc.set_default_device(device)
    try:
        for dtype in ("float32", "float64", "int64"):
            host = normal.astype(dtype)
            x, theirs = mc.asarray(host), peer.asarray(host)
            for name, _, work in (case for case in _CASES if case[1] == dtype):
                got, expected = peer.asarray(work(mc, x).read()), work(peer, theirs)
                if name == "argsort":  # NumPy's default sort is not stable.
                    got, expected = theirs[got], theirs[expected]
                slack = 1e-3 if name.startswith("cumsum") and dtype != "int64" else 0
                assert abs(got - expected).max() <= slack * abs(expected).max(), name
                ours = seconds(partial(work, mc, x), device.synchronize, calls=3, repeats=3)
                other = seconds(
                    partial(work, peer, theirs), wait, calls=3 if cupy else 1, repeats=3
                )
                rate = size / 1e6
                yield Result(f"{name}, {dtype}", rate / ours, "Mitems/s", peer_name, rate / other)
    finally:
        mc.set_default_device(None)
