"""Timings as results, each with its goal."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench import Result
from bench.programs.runners import JAX, JIT, NUMPY, PLAIN, POSED, PURE, TORCH
from bench.programs.workers import Timing

_LONG_STEP = 0.2e-3
"""Seconds from which a step is to need no decorator."""


def best_compiler(timing: Timing) -> str | None:
    present = [name for name in (JAX, TORCH) if name in timing.seconds]
    return min(present, key=timing.seconds.__getitem__, default=None)


def of_program(timing: Timing, gpu: bool) -> Iterator[Result]:
    work, unit = (timing.cells / 1e6, "Mcells/s") if timing.cells else (1, "steps/s")
    rates = {name: work / took for name, took in timing.seconds.items()}

    def row(name: str, peer: str | None, goal: float | None) -> Result:
        label = f"{timing.name}, {name}"
        if peer is None or peer not in rates:
            return Result(label, rates[name], unit)
        return Result(label, rates[name], unit, peer, rates[peer], goal)

    if JIT in rates:
        first = row(JIT, best_compiler(timing), (1.2 if timing.cells else 0.8) if gpu else None)
        if POSED in rates:
            ratio = first.peer_value and rates[POSED] / first.peer_value
            first = replace(first, posed_value=rates[POSED], posed_ratio=ratio)
        yield first
        if NUMPY in rates:
            yield row(JIT, NUMPY, 1)
    if PURE in rates:
        yield row(PURE, best_compiler(timing), None)
    if PLAIN in rates:
        yield row(PLAIN, JIT, 0.9 if timing.seconds.get(JIT, 0) > _LONG_STEP else None)


def overall(timings: Sequence[Timing], gpu: bool) -> Iterator[Result]:
    def speeds(name: str, peer: str | None = None, longer: float = 0) -> dict[str, float]:
        pairs = [(t, peer or best_compiler(t)) for t in timings if name in t.seconds]
        return {
            t.name: t.seconds[other] / t.seconds[name]
            for t, other in pairs
            if other is not None and t.seconds.get(other, 0) > longer
        }

    def worst(label: str, found: dict[str, float], goal: float | None) -> Iterator[Result]:
        if found:
            yield Result(f"{label}, worst of {len(found)}", min(found.values()), "x", at_least=goal)

    for name in (JIT, PURE, PLAIN):
        if found := speeds(name):
            label = f"{name} over the better compiler"
            mean = statistics.geometric_mean(found.values())
            goal = (1.3 if gpu else 1.2) if name == JIT else None
            yield Result(f"{label}, geometric mean", mean, "x", at_least=goal)
            yield from worst(label, found, 0.8 if gpu and name == JIT else None)
    narrow = {timing.name for timing in timings if timing.float32}
    if found := {name: speed for name, speed in speeds(POSED, JIT).items() if name in narrow}:
        label = "the Apple pose over our default, float32"
        mean = statistics.geometric_mean(found.values())
        yield Result(f"{label}, geometric mean", mean, "x", at_least=0.9 if gpu else None)
        yield from worst(label, found, 0.9 if gpu else None)
    yield from worst("jit over NumPy", speeds(JIT, NUMPY), 1)
    yield from worst("undecorated over jit, steps over 0.2 ms", speeds(PLAIN, JIT, _LONG_STEP), 0.9)
