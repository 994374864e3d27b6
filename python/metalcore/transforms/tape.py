"""The record of what a function does with the values that a transform follows.

The function runs as it always does, so it may branch, loop and write in place. Then the transform
walks the tape. Tapes nest: each notes what the walks of the later ones make.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, NamedTuple, Self

import numpy as np

from metalcore import _core
from metalcore.array.core import Array
from metalcore.array.nodes import contexts
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.transforms.rules import READS
from metalcore.transforms.rules.table import Entry
from metalcore.transforms.values import Value, whole

Mode = Literal["reverse", "forward", "batch"]


def user_line() -> str:
    """Where the package was called from."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("metalcore."):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown line"


_REFUSALS = {
    (True, "host"): "expected a differentiated value to stay in arrays, got one sent to the host at "
    "{}, where its derivative would be lost. Compare or compute with the array itself, or read "
    "mc.stop_gradient(x).",
    (True, "kernel"): "expected operations with derivatives, got a differentiated value passed to a "
    "kernel at {}. Give the kernel a derivative with mc.kernel_op and mc.custom_vjp, or pass "
    "mc.stop_gradient(x).",
    (False, "host"): "expected a function that reads no mapped value on the host, got a read at {}. "
    "Choose between results with mc.where.",
    (False, "kernel"): "expected operations on arrays, got a mapped value passed to a kernel at {}. "
    "Make the kernel an operation with mc.kernel_op.",
    (False, "write"): "expected a function that writes mapped values only to its own arrays, got a "
    "write to an outer one at {}. Return the value.",
}  # fmt: skip


def _refuse(operation: str, differentiates: bool, use: str) -> None:
    raise TypeError(f"{operation}: " + _REFUSALS[differentiates, use].format(user_line()))


class CustomCall(NamedTuple):
    """A function with a rule of its own, which stands on the tape in place of its nodes."""

    name: str
    inputs: Sequence[int]
    """The places of its arguments; -1 for one that is not followed."""
    outputs: Sequence[int]
    rule: Callable[..., Sequence[Array | None]]
    """For a derivative, its pullback. For a batch, the function of the size and the mapped inputs."""


@dataclass
class Region:
    """Entries whose values are not saved, but made again."""

    start: int
    stop: int = 0
    inner: list[Region] = field(default_factory=list)


class _Active(threading.local):
    def __init__(self) -> None:
        self.tapes: list[Tape] = []


active = _Active()


class Tape:
    def __init__(self, operation: str, mode: Mode) -> None:
        self.operation, self.mode = operation, mode
        self.core = _core.TapeHandle(
            mode != "batch", READS, partial(_refuse, operation, mode != "batch")
        )
        self.core.floor = -1 if mode == "reverse" else 0
        self.calls: dict[int, CustomCall] = {}
        """By the place of the first output."""
        self.lines: dict[int, str] = {}
        """For errors: where some of the entries were made."""
        self.cuts: set[int] = set()
        """The places before which pending work was queued."""
        self.all = Region(0)
        self._open = [self.all]

    def __enter__(self) -> Self:
        active.tapes.append(self)
        self.core.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.core.stop()
        active.tapes.remove(self)
        self.all.stop = len(self.core)

    def hidden(self, x: Array) -> Array:
        """A copy that is a constant to this tape alone."""
        x = whole(x)
        return Array(self.core.fork(x), x._layout, x.dtype, x._flags if x._scalar else 0)

    def followed(self, x: Array) -> tuple[Array, int]:
        """A copy that this tape follows from now on, and its place."""
        x = self.hidden(x)
        return x, self.core.watch(x)

    def place_of(self, x: Array) -> int:
        """-1 for a constant."""
        return -1 if self.core.place_of(x) < 0 else self.core.place_of(whole(x))

    def listing(self, places: Sequence[int]) -> list[Entry]:
        return list(map(Entry._make, self.core.listing(places)))

    @cached_property
    def entries(self) -> list[Entry]:
        return self.listing(range(len(self.core)))

    def value(self, place: int, dtype: DType | None = None) -> Value:
        """Its dtype, if given, saves listing the tape."""
        saved, dtype = self.core.value(place), self.entries[place].dtype if dtype is None else dtype
        assert saved is not None
        if not isinstance(saved, bytes):
            return Array(saved[0], saved[1], dtype)
        held = dtype if len(saved) == dtype.itemsize else dtypes.float32
        return np.frombuffer(saved, held).astype(dtype)[0]

    def underivable(self, place: int, reason: object) -> TypeError:
        entry = self.entries[place]
        name = getattr(entry.op, "name", "view")
        while entry.inputs and name == "view" and entry.inputs[0] in self.lines:
            place = entry.inputs[0]
            entry = self.entries[place]
            name, reason = entry.op.name, "it has no rule"
        return TypeError(
            f"{self.operation}: expected operations with derivatives, got {name} at "
            f"{self.lines.get(place) or user_line()}, which has none: {reason}. Give it one with "
            "mc.custom_vjp, or pass it mc.stop_gradient(x)."
        )

    def begin_region(self) -> None:
        region = Region(len(self.core))
        self._open[-1].inner.append(region)
        self._open.append(region)
        if self.mode == "reverse":
            self.core.floor = self._open[1].start

    def end_region(self) -> None:
        self._open.pop().stop = len(self.core)
        if self.mode == "reverse" and len(self._open) == 1:
            self.core.floor = -1


def cut() -> None:
    """Queues all pending work, here and wherever a walk of a tape passes this point."""
    for tape in active.tapes:
        tape.cuts.add(len(tape.core))
    # Under `vmap`, the work is that of one example, whose results nobody reads.
    if any(tape.mode == "batch" for tape in active.tapes):
        return
    if _core.is_tracing():
        _core.cut_trace()
    else:
        contexts.settle(None, False)


@contextmanager
def region() -> Iterator[None]:
    tapes = list(active.tapes)
    for tape in tapes:
        tape.begin_region()
    try:
        yield
    finally:
        for tape in tapes:
            tape.end_region()
