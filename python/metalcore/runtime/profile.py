"""Per-command device times."""

from __future__ import annotations

import os
from typing import NamedTuple, Self

from metalcore import _core
from metalcore.runtime import deferral


class ProfileRecord(NamedTuple):
    """One dispatch, copy or fill. Times are seconds on the device, from the first record's start."""

    name: str
    start: float
    duration: float
    grid: tuple[int, int, int]
    threadgroup: tuple[int, int, int]


class Profile:
    """From `with device.profile() as p`: the work that any thread queued in that block.

    Leaving the block waits for the work. Commands are timed one by one, so they do not overlap as
    they otherwise might.
    """

    def __init__(self, device: _core.Device) -> None:
        self._device = device
        self._running: _core.Profile | None = None
        self.records: list[ProfileRecord] = []

    def __enter__(self) -> Self:
        deferral.settle(self._device)
        self._running = _core.Profile(self._device)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        running, self._running = self._running, None
        if error is None and running is not None:
            deferral.settle(self._device)
            found = [ProfileRecord(*fields) for fields in running.end()]
            self.records = [r._replace(start=r.start - found[0].start) for r in found]

    def table(self) -> str:
        """Calls and device time by kernel, the costliest first."""
        durations: dict[str, list[float]] = {}
        for record in self.records:
            durations.setdefault(record.name, []).append(record.duration)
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
            events.append({"ph": "X", "name": record.name, "args": sizes, **times, **track})
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)
