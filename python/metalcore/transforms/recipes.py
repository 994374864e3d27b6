"""The recipes of a pure function, for each state of the objects that it consults, as modules."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

from metalcore import _core
from metalcore.graph.memo import memoized

State = Callable[[], Hashable]
_MOST_OTHERS = 3
_consulted: ContextVar[dict[State, None]] = ContextVar("consulted")
_last_change = object()


def consult(*states: State) -> None:
    """The pure function that is being traced, if any, holds only while these give what they do."""
    if _core.is_tracing():
        _consulted.get({}).update(dict.fromkeys(states))


def note_change() -> None:
    """To follow every change of such a state."""
    global _last_change
    _last_change = object()


class Recipes:
    def __init__(self, function: Callable[..., Any]) -> None:
        # It does not refer to `self`, so the arrays that it captures go as soon as that does.
        def consulting(*args: Any, **kwargs: Any) -> Any:
            token = _consulted.set(states)
            try:
                return function(*args, **kwargs)
            finally:
                _consulted.reset(token)

        states: dict[State, None] = {}
        self._states, self._function = states, consulting
        self._memo: Callable[..., Any] = memoized(consulting, captures=True)
        self._checked, self._state = _last_change, tuple[Hashable, ...]()
        self._others: dict[Hashable, Callable[..., Any]] = {}

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._checked is not _last_change:
            self._switch()
        if _core.is_recording():  # A recipe would fix the numbers that an optimiser supplies.
            return _core.batched(self._function, args, kwargs)
        try:
            return _core.batched(self._memo, args, kwargs)
        finally:
            if self._states:
                self._follow()

    def _now(self) -> tuple[Hashable, ...]:
        self._checked = _last_change
        return tuple(state() for state in self._states)

    def _switch(self) -> None:
        if (state := self._now()) != self._state:
            self._others[self._state], self._state = self._memo, state
            known = state in self._others
            self._memo = (
                self._others.pop(state) if known else memoized(self._function, captures=True)
            )
            if len(self._others) > _MOST_OTHERS:
                del self._others[next(iter(self._others))]

    def _follow(self) -> None:
        """What the call itself consulted or changed is no reason to trace it again."""
        if len(self._states) != len(self._state) or self._checked is not _last_change:
            self._state = self._now()
        if _core.is_tracing():
            consult(*self._states)
