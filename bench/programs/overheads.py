"""What the graph and its compiler cost the host."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import metalcore as mc
from bench import Result, arrays, seconds
from bench.programs import runners, workers
from bench.programs.program import PROGRAMS
from metalcore import _core, compiler

_FIRST_CALLS = ("yee_slices", "lattice_boltzmann", "cross_entropy")


def _logistic_map(x: Any) -> Any:
    """96 operations."""
    for _ in range(32):
        x = 2.5 * x * (1 - x)
    return x


def _under_jit(device: mc.Device) -> Iterator[Result]:
    host = np.linspace(0.1, 0.9, 16, dtype=np.float32)
    x = mc.asarray(host, device=device)
    for name, pure in (("jit", False), ("jit(pure=True)", True)):
        step = partial(mc.jit(_logistic_map, pure=pure), x)
        np.testing.assert_allclose(step().read(), _logistic_map(host), rtol=1e-5)
        took = arrays.host_microseconds(step, device.synchronize) / 96
        yield Result(f"host time of an operation under {name}", took, "us", at_most=1)


def _first_call(name: str, spec: str) -> float:
    device = mc.device(spec)
    program = PROGRAMS[name]("gpu" in device.features)
    loop = runners.Loop(next(runners.ours(program, device)), program)
    loop.wait()
    start = time.perf_counter()
    loop.step()
    loop.wait()
    return time.perf_counter() - start


def _first_calls(device: mc.Device) -> Iterator[Result]:
    goal = 1 if "gpu" in device.features else 3
    for name in _FIRST_CALLS:
        with (
            tempfile.TemporaryDirectory() as cache,
            workers.process(METALCORE_CACHE_DIR=cache, CUDA_CACHE_PATH=cache) as fresh,
        ):
            took = fresh.submit(_first_call, name, device.id).result()
        yield Result(f"first call of {name}, cold cache", took, "s", at_most=goal)


def _planning_seconds(device: mc.Device, rounds: int) -> float:
    def relax(x: Any) -> Any:
        """Ten operations a round: formulas, a stencil and a reduction."""
        for _ in range(rounds):
            y = x + 0.25 * (mc.roll(x, 1, 0) + mc.roll(x, -1, 1))
            x = mc.tanh(y - 0.5 * y.sum(1, keepdims=True)) * x
        return x

    x = mc.asarray(np.ones((512, 512), np.float32), device=device)
    _, [(_, listing)] = _core.listed(partial(relax, x))
    assert len(listing) >= 10 * rounds
    return seconds(partial(compiler.planned, device, listing), repeats=3)


def measure(device: mc.Device) -> Iterator[Result]:
    yield from arrays.tiny(device, arrays.Peer(device))
    yield from _under_jit(device)
    yield from _first_calls(device)
    few, many = (1e3 * _planning_seconds(device, rounds) for rounds in (10, 100))
    yield Result("planning 1,000 operations", many, "ms", "100 operations", few, at_most=12)
