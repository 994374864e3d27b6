"""A GPU's rates, measured once and kept in the disk cache: shaders/probe/rates.metal."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metalcore.compiler.target import Target
from metalcore.runtime import Device
from metalcore.runtime.trials import Verdict, can_time, device_seconds

_SHADER = "probe/rates.metal"
_BEYOND_CACHES = 1 << 28
_THREADS_PER_UNIT = 4096
_MOST_ROUNDS = 1 << 12
_LAUNCHES = 128
_LONG_ENOUGH = 2e-3
_SETTLED = 4
"""Runs, of which the fastest counts."""


class Rates(NamedTuple):
    bytes: float
    """Read or written in a second."""
    operations: float
    """On float32, in a second."""
    wide_operations: float
    launch: float
    """Seconds from one small kernel to the next, which depends on it."""


def _per_second(time_of: Callable[[int], float], first: int, most: int) -> float:
    """Grows a count until the work is long enough to time."""
    count = first
    while (took := time_of(count)) < _LONG_ENOUGH and count < most:
        count = min(4 * count, most)
    took = min(took, *(time_of(count) for _ in range(_SETTLED)))
    return count / max(took, 1e-9)


def measure(device: Device) -> Rates:
    """It takes some tens of milliseconds, and waits for the device."""
    stream = device.builtin(_SHADER, "stream")

    def streaming(nbytes: int) -> float:
        memory = device.empty(nbytes, pooled=False)
        memory._fill(0)
        return device_seconds(device, lambda: stream(memory, grid=nbytes // 16))

    def arithmetic(name: str, dtype: type[np.floating]) -> float:
        kernel, threads = device.builtin(_SHADER, name), _THREADS_PER_UNIT * units

        def time_of(rounds: int) -> float:
            values = device.buffer(np.full(threads, 0.3, dtype)).view(None)
            return device_seconds(device, lambda: kernel(values, rounds, grid=threads))

        return 8 * threads * _per_second(time_of, 4, _MOST_ROUNDS)

    def launches() -> float:
        device._handle.wait_quietly()
        start = time.perf_counter()
        for _ in range(_LAUNCHES):
            stream(word, grid=1)
        device._handle.wait_quietly()
        return (time.perf_counter() - start) / _LAUNCHES

    units, word = device.limits.compute_units or 16, device.buffer(16)
    return Rates(
        2 * _per_second(streaming, 1 << 20, _BEYOND_CACHES),
        arithmetic("narrow", np.float32),
        arithmetic("wide", np.float64),
        min(launches() for _ in range(4 * _SETTLED)),
    )


def _choice(device: Device) -> Verdict:
    return Verdict.of(device, ("rates", "float64" in device.features))


def learn(device: Device) -> None:
    """Measures the device, unless that has been done or would disturb what it is doing."""
    choice = _choice(device)
    if choice.figures is None and can_time(device):
        choice.settle(*measure(device))


def _nearer(usual: float, measured: float) -> float:
    """`usual` times a power of two. Less than a doubling is within the model's own error."""
    doublings = math.log2(measured / usual)
    return usual * 2 ** round(doublings) if abs(doublings) > 1 else usual


def as_measured(target: Target) -> Target:
    """With the device's own rates in place of the usual ones, if they are known."""
    figures = _choice(target.device).figures
    if figures is None:
        return target
    rates = Rates(*figures)
    return replace(
        target,
        launch=_nearer(target.launch, rates.launch * rates.bytes),
        operation=_nearer(target.operation, rates.bytes / rates.operations),
        wide=_nearer(target.wide, rates.operations / rates.wide_operations),
    )
