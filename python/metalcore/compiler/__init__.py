"""A graph in, a program out. It runs only when the core has no program for a graph's structure."""

from __future__ import annotations

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

from metalcore import _core
from metalcore.compiler import background, offsets, stepwise
from metalcore.compiler.merging import Schedule, schedule
from metalcore.compiler.offsets import Shifted
from metalcore.compiler.programs import Planner, Program
from metalcore.compiler.simplify import simplified
from metalcore.compiler.target import Target, settings
from metalcore.graph.listing import Listing
from metalcore.runtime import Device, Kernel

__all__ = ["compiled", "forget", "planned", "settings", "stepwise"]

_HOT_AFTER = 48
_WORTH_SIZING = 1 << 15


def planned(
    device: Device, listing: Listing, hot: bool = False, shifted: Shifted = ()
) -> tuple[Program, Schedule]:
    """A program whose kernels are still source."""
    graph = simplified(listing, Target.of(device, hot), shifted)
    scheduled = schedule(graph)
    return Planner(device, graph, scheduled, len(listing)).program(), scheduled


def compiled(device: Device, listing: Listing) -> Program:
    return offsets.program_for(device, listing, partial(_compiled, device, listing, False))


def _compiled(device: Device, listing: Listing, hot: bool, shifted: Shifted = ()) -> Program:
    program, scheduled = planned(device, listing, hot, shifted)
    sources = {step.source.text: step.source.name for step in program.steps if step.source}
    kernels = _kernels(device, sources, parallel=not hot)
    for step in program.steps:
        if step.source:
            step.action = kernels[step.source.text]
    generic = any(
        step.source and "p.s" in step.source.text
        for step in program.steps
        if step.group and step.group.body and step.group.body.points >= _WORTH_SIZING
    )
    if not hot and not shifted and (generic or scheduled.held_back):
        program.hot_after = _HOT_AFTER
        program.improve = partial(background.add, partial(_compiled, device, listing, True))
    for step in program.steps:
        step.source = step.group = None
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


def forget() -> None:
    """Drops every program, so that a change to `settings` takes effect."""
    _core.forget_programs()
    offsets.families.cache_clear()
