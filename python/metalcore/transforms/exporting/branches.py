"""Finds where the user's own Python takes another way than it did before."""

from __future__ import annotations

import inspect
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

_LIBRARIES = ("<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))

Paths = dict[CodeType, set[tuple[int, ...]]]
"""For each function, the instructions that each of its calls ran."""


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("metalcore.")


def is_users(frame: FrameType) -> bool:
    return not is_ours(frame) and not frame.f_code.co_filename.startswith(_LIBRARIES)


@contextmanager
def followed() -> Iterator[Paths]:
    paths: Paths = defaultdict(set)

    def enter(frame: FrameType, _event: str, _value: object) -> Any:
        if not is_users(frame):
            return None
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        steps: list[int] = []

        def step(frame: FrameType, event: str, _value: object) -> Any:
            steps.append(frame.f_lasti)
            if event == "return":
                paths[frame.f_code].add(tuple(steps))
            return step

        return step

    if here := inspect.currentframe():
        here.f_trace_opcodes = True  # Python 3.12 reports none unless asked before `settrace`.
    before = sys.gettrace()
    sys.settrace(enter)
    try:
        yield paths
    finally:
        sys.settrace(before)


def _shared(path: tuple[int, ...], other: tuple[int, ...]) -> int:
    pairs = enumerate(zip(path, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(path), len(other)))


def parting(before: Paths, now: Paths) -> str | None:
    """The file and line at which a call first left every earlier call's path."""
    for code, paths in now.items():
        for path in paths - before[code] if code in before else ():
            shared = max(_shared(path, other) for other in before[code])
            last = path[max(shared - 1, 0)]
            line = next(line for start, end, line in code.co_lines() if start <= last < end)
            return f"{code.co_filename}:{line or code.co_firstlineno}"
    return None
