"""A graph in, a program out. It runs only when the core has no program for a graph's structure."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial

from metalcore import _core
from metalcore.compiler import background, offsets, rates, stepwise, tuning
from metalcore.compiler.emit import source_of
from metalcore.compiler.merging import Schedule, schedule
from metalcore.compiler.offsets import Shifted
from metalcore.compiler.programs import CompiledProgram, Planner, Step, Tune
from metalcore.compiler.simplify import simplified
from metalcore.compiler.target import Target, settings
from metalcore.graph.listing import Listing
from metalcore.runtime import Device, Kernel

__all__ = ["compiled", "forget", "planned", "settings", "stepwise", "tuning"]

_HOT_AFTER = 48
_TRIALS_AFTER = 16
"""More runs of a hot program. Each round of trials takes a few steps, whose forms must compile."""
_TRIALS_AT_ONCE, _ROUNDS_OF_TRIALS = 8, 4
_WORTH_SIZING = 1 << 15


def planned(
    device: Device,
    listing: Listing,
    hot: bool = False,
    shifted: Shifted = (),
    tune: Tune | None = None,
) -> tuple[CompiledProgram, Schedule]:
    """A program whose kernels are still source."""
    usual = Target.of(device, hot)
    graph = simplified(listing, usual, shifted)
    scheduled = schedule(graph)
    if hot and tune and (measured := rates.as_measured(usual)) != usual:
        other = simplified(listing, measured, shifted)
        if _orders_of_sums(rival := schedule(other)) == _orders_of_sums(scheduled):
            graph, scheduled = other, rival
    return Planner(device, graph, scheduled, len(listing), tune).program(usual.gpu), scheduled


def _orders_of_sums(scheduled: Schedule) -> set[Hashable]:
    """All of a schedule that can change a result's bits, and that timing must never decide: the
    kernels that fold, and which library kernels have an epilogue."""
    return {
        (group.members[0].order, source_of(group.body, {}, True).text if group.body else None)
        for group in scheduled.groups
        if group.epilogue or (group.body and group.body.loop)
    }


def compiled(device: Device, listing: Listing) -> CompiledProgram:
    trials = math.inf if tuning.mode() == "now" else 0
    return offsets.program_for(
        device, listing, partial(_compiled, device, listing, bool(trials), trials)
    )


def _compiled(
    device: Device,
    listing: Listing,
    hot: bool,
    trials: float,
    shifted: Shifted = (),
    rounds: int = _ROUNDS_OF_TRIALS,
) -> CompiledProgram:
    """Up to `trials` of its steps time their forms, the first time that it runs."""
    hot = hot and not shifted
    tuner = tuning.Tuner(device, trials, lambda step: _build(device, [step], False))
    tuned = not shifted and tuning.mode() != "off"
    program, scheduled = planned(device, listing, hot, shifted, tuner if tuned else None)
    _build(device, program.steps, parallel=not hot or trials == math.inf)
    generic = any(
        step.source and step.source.generic
        for step in program.steps
        if step.group and step.group.body and step.group.body.points >= _WORTH_SIZING
    )

    def after(runs: int, hot: bool, trials: int, rounds: int, measuring: bool = False) -> None:
        def improve(replace: Callable[[CompiledProgram], None]) -> None:
            if measuring:
                with suppress(MemoryError):
                    rates.learn(device)
            background.add(partial(_compiled, device, listing, hot, trials, (), rounds), replace)

        program.hot_after, program.improve = runs, improve

    large = tuned and any(step.work for step in program.steps)
    if tuner.trials:
        after(1, hot, 0, rounds - 1)
    elif not hot and not shifted and (generic or scheduled.held_back or large or tuner.undecided):
        after(_HOT_AFTER, True, 0, rounds, measuring=large)
    elif tuner.undecided and rounds:
        after(_TRIALS_AFTER, hot, _TRIALS_AT_ONCE, rounds)
    for step in program.steps:
        step.source = step.group = None
    return program


def _build(device: Device, steps: list[Step], parallel: bool) -> None:
    sources = {step.source.text: step.source.name for step in steps if step.source}
    kernels = _kernels(device, sources, parallel)
    for step in steps:
        if step.source:
            step.action = kernels[step.source.text]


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
