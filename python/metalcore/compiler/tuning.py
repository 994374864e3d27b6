"""Chooses among a step's forms by timing them, once its program is hot.

The forms of a step give the same bits, so a choice changes only speed.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial

from metalcore import _core
from metalcore.compiler.programs import Step
from metalcore.compiler.target import MAX_ARGUMENT_BYTES
from metalcore.runtime import Buffer, Device, Kernel
from metalcore.runtime.trials import Verdict, can_time, race

__all__ = ["Tuner", "at_once", "mode"]

_MODES = "hot", "now", "off"
_at_once = ContextVar("at_once", default=False)


def mode() -> str:
    given = os.environ.get("METALCORE_TUNE") or "hot"
    if given not in _MODES:
        raise ValueError(f"METALCORE_TUNE: expected 'hot', 'now' or 'off', got {given!r}")
    return "now" if given == "hot" and _at_once.get() else given


@contextmanager
def at_once() -> Iterator[None]:
    """What this thread computes for the first time in the block is tuned as it runs."""
    token = _at_once.set(True)
    try:
        yield
    finally:
        _at_once.reset(token)


class Tuner:
    """Gives one program's steps the forms that are known to be best, and stages trials."""

    def __init__(self, device: Device, most_trials: float, build: Callable[[Step], None]) -> None:
        """`build` compiles a step's kernel."""
        self.device, self._most_trials, self._build = device, most_trials, build
        self.trials: set[Verdict] = set()
        self.undecided = False
        """Whether some step still waits for its trial."""

    def __call__(self, subject: object, forms: Sequence[Callable[[], Step]], usual: Step) -> Step:
        """`usual` is the step of the first form."""
        choice = Verdict.of(self.device, (subject, len(forms)))
        if choice.figures:
            return forms[int(choice.figures[0])]() if choice.figures[0] else usual
        if choice not in self.trials and len(self.trials) >= self._most_trials:
            self.undecided = True
            return usual
        self._build(usual)
        steps = {0: usual}
        for index, form in enumerate(forms[1:], 1):
            if not threading.main_thread().is_alive():
                return usual
            # A form that this device cannot build or hold is no candidate.
            with suppress(_core.CompileError, ValueError):
                step = form()
                room = MAX_ARGUMENT_BYTES - sum(len(each.arguments) for each in steps.values())
                if len(step.arguments) <= room and not any(map(step.repeats, steps.values())):
                    self._build(step)
                    steps[index] = step
        if len(steps) == 1:
            choice.settle(0)
            return usual
        self.trials.add(choice)
        return _Trial(self.device, choice, steps).step()


class _Trial:
    """One step that has the buffers and arguments of every form, and runs the best."""

    def __init__(self, device: Device, choice: Verdict, forms: dict[int, Step]) -> None:
        self.device, self.choice, self.forms = device, choice, forms
        self.slots = list(dict.fromkeys(slot for form in forms.values() for slot in form.buffers))
        self.starts, end = {}, 0
        for index, form in forms.items():
            self.starts[index], end = end, end + len(form.arguments)

    def step(self) -> Step:
        arguments = b"".join(form.arguments for form in self.forms.values())
        numbers = [
            (slot, self.starts[index] + place)
            for index, form in self.forms.items()
            for slot, place in form.numbers
        ]
        return Step(self._run, self.forms[0].outputs, self.slots, arguments, numbers)

    def _launch(self, index: int, arguments: bytearray, buffers: Sequence[Buffer]) -> None:
        form, start = self.forms[index], self.starts[index]
        own = [buffers[self.slots.index(slot)] for slot in form.buffers]
        values = arguments[start : start + len(form.arguments)]
        if not isinstance(form.action, Kernel):
            assert form.action
            return form.action(own, values)
        return form.action(
            *own,
            *([bytes(values)] if values else []),
            groups=form.groups,
            threadgroup=form.threadgroup,
            overwrites=tuple(at for at in range(len(own)) if form.overwrites >> at & 1),
            estimated_work=form.work,
        )

    def _run(self, buffers: Sequence[Buffer], arguments: bytearray) -> None:
        if self.choice.figures is None and can_time(self.device):
            outputs = self.forms[0].outputs
            written = {self.slots.index(slot) for slot, _, _ in outputs}
            updated = {self.slots.index(slot) for slot, _, donor in outputs if donor >= 0}
            launches = [partial(self._launch, index, arguments) for index in self.forms]
            with suppress(MemoryError):
                winner = race(self.device, launches, buffers, written, updated)
                self.choice.settle(list(self.forms)[winner])
        best = int(self.choice.figures[0]) if self.choice.figures else 0
        self._launch(best if best in self.forms else 0, arguments, buffers)
