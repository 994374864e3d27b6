"""Timing on the user's device, and remembering what it showed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from metalcore import _core
from metalcore.runtime.buffer import Buffer
from metalcore.runtime.device import Device
from metalcore.runtime.profile import is_profiling

Launch = Callable[[Sequence[Buffer]], None]

_ROUNDS, _FEW_ROUNDS = 7, 2
_SLOW = 10e-3
_MARGIN = 0.97
"""A rival must take less than this share of the first's time, so that noise changes nothing."""
_COMPARED_AT_ONCE = 1 << 24


class Verdict:
    """A few figures about one subject on one device, kept in the disk cache."""

    def __init__(self, key: str) -> None:
        self._key = key
        self.figures: tuple[float, ...] | None = None
        with suppress(ValueError):
            self.figures = tuple(map(float, (_core.cache_load(key) or "").split())) or None

    @staticmethod
    def of(device: Device, subject: object) -> Verdict:
        """The subject's `repr` must say all that the figures depend on."""
        return _choice(ascii(("choice", device.id, device.name, subject)))

    def settle(self, *figures: float) -> None:
        self.figures = figures
        _core.cache_store(self._key, " ".join(map(repr, figures)))


_choice = lru_cache(1 << 9)(Verdict)


def can_time(device: Device) -> bool:
    """Waits for the device. False if work is being recorded or profiled, or some has failed."""
    return not (device._handle.recording() or is_profiling()) and device._handle.wait_quietly()


def device_seconds(device: Device, work: Callable[[], object]) -> float:
    """The device's time for what `work` queues. Unlike a profile, it starts no pending work."""
    profile = _core.ProfileHandle(device._handle)
    work()
    return sum(duration for _, _, duration, *_ in profile.end())


def _same_bytes(a: Buffer, b: Buffer) -> bool:
    for start in range(0, a.nbytes, _COMPARED_AT_ONCE):
        size = min(_COMPARED_AT_ONCE, a.nbytes - start)
        first, second = (each.view(None).slice(start, size).read() for each in (a, b))
        if not np.array_equal(first, second):
            return False
    return True


def race(
    device: Device,
    launches: Sequence[Launch],
    buffers: Sequence[Buffer],
    written: Collection[int],
    updated: Collection[int],
) -> int:
    """Which launch is the fastest, of those that write the same bytes as the first.

    They write the buffers at the positions `written`, and of those they also read the `updated`.
    All run on copies, so `buffers` stay as they are.
    """

    def scratch() -> list[Buffer]:
        return [device.empty(b.nbytes) if at in written else b for at, b in enumerate(buffers)]

    def run(index: int, own: list[Buffer]) -> float:
        for at in updated:
            buffers[at]._copy_to(own[at])
        return device_seconds(device, lambda: launches[index](own))

    expected, found = scratch(), scratch()
    rounds = _FEW_ROUNDS if run(0, expected) > _SLOW else _ROUNDS
    times = np.array([[run(n, found) for n in range(len(launches))] for _ in range(rounds)])
    least = times.min(axis=0)  # Other users of the GPU can only add to a time.
    for index in map(int, np.argsort(least)):
        if least[index] >= _MARGIN * least[0]:
            break
        for at in written:
            found[at]._fill(0xA5)
        run(index, found)
        if all(_same_bytes(expected[at], found[at]) for at in written):
            return index
    return 0
