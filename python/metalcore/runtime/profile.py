"""Per-command device times."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from metalcore import _core
from metalcore.runtime import deferral


class ProfileRecord(NamedTuple):
    """One dispatch, copy or fill. Times are seconds on the device, from the first record's start.

    Work that an array function does on the host is named `host_...`, and has an empty grid.
    """

    name: str
    start: float
    duration: float
    grid: tuple[int, int, int]
    threadgroup: tuple[int, int, int]
    emulates_float64: bool = False
    """Whether its float64 arithmetic is software, which takes many times as long."""


class Profile:
    """From `with device.profile() as p`: the work that any thread queued in that block.

    Leaving the block waits for the work. Commands are timed one by one, so they do not overlap as
    they otherwise might.
    """

    def __init__(self, device: _core.DeviceHandle) -> None:
        self._device = device
        self._running: _core.ProfileHandle | None = None
        self._found: list[ProfileRecord] = []
        self.records: list[ProfileRecord] = []

    def __enter__(self) -> Self:
        deferral.settle(self._device)
        self._running, self._found = _core.ProfileHandle(self._device), []
        _open.add(self)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        running, self._running = self._running, None
        _open.discard(self)
        if error is None and running is not None:
            deferral.settle(self._device)
            found = self._found + [ProfileRecord(*fields) for fields in running.end()]
            # The host's records before the first command have no time on the device's clock.
            start = next((r.start for r in found if not math.isnan(r.start)), 0.0)
            for place in reversed(range(sum(math.isnan(r.start) for r in found))):
                start -= found[place].duration
                found[place] = found[place]._replace(start=start)
            self.records = [r._replace(start=r.start - start) for r in found]

    def _add(self, name: str, duration: float) -> None:
        """A record of the host's, after the commands so far."""
        if self._running is not None:
            self._found += [ProfileRecord(*fields) for fields in self._running.end()]
            self._running = _core.ProfileHandle(self._device)
            start = self._found[-1].start + self._found[-1].duration if self._found else math.nan
            self._found.append(ProfileRecord(name, start, duration, (0, 0, 0), (0, 0, 0)))

    def table(self) -> str:
        """Calls and device time by kernel, the costliest first."""
        durations: dict[str, list[float]] = {}
        for record in self.records:
            name = record.name + " (software float64)" * record.emulates_float64
            durations.setdefault(name, []).append(record.duration)
        total = sum(record.duration for record in self.records) or 1.0
        width = max(map(len, ["kernel", *durations]))
        lines = [f"{'kernel':{width}}    calls    total ms     mean us      max us   share"]
        for name, times in sorted(durations.items(), key=lambda item: -sum(item[1])):
            spent = sum(times)
            lines.append(
                f"{name:{width}} {len(times):8} {spent * 1e3:11.3f} {spent / len(times) * 1e6:11.1f} "
                f"{max(times) * 1e6:11.1f} {spent / total:7.1%}"
            )
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace that Perfetto and chrome://tracing open."""
        import json

        track = {"pid": 1, "tid": 1}
        events = [{"ph": "M", "name": "process_name", "args": {"name": self._device.name}, **track}]
        for record in self.records:
            times = {"ts": record.start * 1e6, "dur": record.duration * 1e6}
            sizes = {"grid": record.grid, "threadgroup": record.threadgroup}
            marks = {"software float64": True} if record.emulates_float64 else {}
            events.append({"ph": "X", "name": record.name, "args": sizes | marks, **times, **track})
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)


_open: set[Profile] = set()


@contextmanager
def host_work(device: _core.DeviceHandle, name: str) -> Iterator[None]:
    """Shows the time of a block in the device's profiles."""
    start = time.perf_counter()
    yield
    duration = time.perf_counter() - start
    for profile in [each for each in _open if each._device is device]:
        profile._add(f"host_{name}", duration)


def is_profiling() -> bool:
    """Whether a profile is open, on any device."""
    return bool(_open)
