"""A graph in, a program out. It runs only when the core has no program for a graph's structure."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial

from metalcore import _core
from metalcore.compiler.merging import Schedule, schedule
from metalcore.compiler.programs import Planner, Program
from metalcore.compiler.simplify import simplified
from metalcore.compiler.target import Target, settings
from metalcore.graph.listing import Listing
from metalcore.runtime import Device, Kernel

__all__ = ["compiled", "forget", "planned", "settings"]

_HOT_AFTER = 48
_WORTH_SIZING = 1 << 15


def planned(device: Device, listing: Listing, hot: bool = False) -> tuple[Program, Schedule]:
    """A program whose kernels are still source."""
    graph = simplified(listing, Target.of(device, hot))
    scheduled = schedule(graph)
    return Planner(device, graph, scheduled, len(listing)).program(), scheduled


def compiled(device: Device, listing: Listing, hot: bool = False) -> Program:
    program, scheduled = planned(device, listing, hot)
    sources = {step.source.text: step.source.name for step in program.steps if step.source}
    kernels = _kernels(device, sources, parallel=not hot)
    for step in program.steps:
        if step.source:
            step.action = kernels[step.source.text]
    generic = any(
        step.source and step.group and step.group.body and "p.s" in step.source.text
        for step in program.steps
        if step.group and step.group.body and step.group.body.points >= _WORTH_SIZING
    )
    if not hot and (generic or scheduled.held_back):
        program.hot_after = _HOT_AFTER
        program.improve = partial(_improve, device, listing)
    return program


@lru_cache(1 << 9)
def _holder(device: Device, text: str) -> list[Kernel]:
    """Empty until the source is compiled."""
    return []


def _kernels(device: Device, sources: dict[str, str], parallel: bool) -> dict[str, Kernel]:
    holders = {text: _holder(device, text) for text in sources}
    missing = [text for text, holder in holders.items() if not holder]

    def compile_one(text: str) -> None:
        holders[text].append(device.compile(text)[sources[text]])

    if parallel and len(missing) > 1 and threading.main_thread().is_alive():
        with ThreadPoolExecutor(min(len(missing), os.cpu_count() or 1)) as pool:
            list(pool.map(compile_one, missing))
    else:
        for text in missing:
            compile_one(text)
    return {text: holder[0] for text, holder in holders.items()}


_background = threading.Lock()


def _improve(device: Device, listing: Listing, replace: Callable[[Program], None]) -> None:
    def work() -> None:
        # The program that is running is right, so a failure here costs only speed.
        with _background, suppress(_core.Error):
            if threading.main_thread().is_alive():
                replace(compiled(device, listing, hot=True))

    with suppress(RuntimeError):  # The interpreter is shutting down.
        threading.Thread(target=work, name="metalcore compiler", daemon=False).start()


def forget() -> None:
    """Drops every program, so that a change to `settings` takes effect."""
    _core.forget_programs()
