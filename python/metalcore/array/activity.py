"""What array work is under way: in the process, and in each thread that records."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakSet, ref

from metalcore import _core

if TYPE_CHECKING:
    from metalcore.array.bundles import Store
    from metalcore.array.storage import Storage


class Recording:
    """What one thread does while it records a graph, or while `jit` watches a first call."""

    def __init__(self) -> None:
        self.pending: list[ref[Storage]] = []
        self.bundle: list[Store] = []
        self.made: list[ref[Storage]] = []
        self.log: list[Any] = []
        """The storages, constants, forms and layouts that it has used, in order."""
        self.checks: list[Callable[[], None]] = []
        """What `jit` verifies after each replay."""
        self.strict = False
        """Whether it is `jit`'s, whose replays must do all that the function would."""


class _State:
    __slots__ = ("aged", "allocated", "bundle", "host_steps", "launches", "pending", "too_large")

    def __init__(self) -> None:
        self.pending: list[ref[Storage]] = []
        self.bundle: list[Store] = []
        self.launches = 1
        self.host_steps = 0
        self.too_large: WeakSet[Storage] = WeakSet()
        self.allocated = 0
        """Bytes, since the last sweep."""
        self.aged: list[ref[Storage]] = []
        """What was pending at the last sweep."""


state = _State()
recordings: dict[int, Recording] = {}


def recording() -> Recording | None:
    return recordings.get(threading.get_ident()) if recordings else None


def host_step(name: str) -> None:
    """Notes a step that a replay could not repeat, such as reading a value."""
    state.host_steps += 1
    if recordings and (active := recording()) and active.strict:
        raise _core.Error(
            f"jit: expected a function that does the same each time, got a new {name}"
        )


def note(*used: Any) -> None:
    """Adds to the log of a recording."""
    if active := recording():
        active.log += used
