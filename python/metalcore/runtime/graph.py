"""Recorded work that can be replayed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from metalcore import _core
from metalcore.runtime import arguments, deferral
from metalcore.runtime.arguments import Parameter
from metalcore.runtime.buffer import Buffer

_preparations: ContextVar[list[Callable[[], object]]] = ContextVar("preparations")


def before_each_replay(prepare: Callable[[], object]) -> None:
    """Of the graph that is being recorded, for inputs that the host works out anew each time."""
    _preparations.get().append(prepare)


class Command(NamedTuple):
    """One recorded dispatch, copy or fill."""

    name: str
    parameters: tuple[Parameter, ...]
    barrier: bool
    """Whether it waits for the commands before it."""


class Graph:
    """From `with device.record() as graph`: the dispatches, copies and fills of that block.

    They do not run until `replay`. Only the recording thread's work is recorded, and the graph
    keeps its buffers alive.
    """

    def __init__(self, device: _core.DeviceHandle) -> None:
        self._device = device
        self._handle: _core.GraphHandle | None = None
        self._preparations: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        if self._handle is not None:
            raise _core.Error("record: expected a new graph, got one that was already recorded")
        with ExitStack() as layers:
            layers.callback(_preparations.reset, _preparations.set(self._preparations))
            for layer in deferral.layers:
                layers.enter_context(layer.recording())
            self._handle = self._device.record()
            self._layers = layers.pop_all()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        handle, self._handle = self._recorded("record"), None
        try:
            self._layers.close()
            # A layer may have been imported inside the block.
            deferral.settle(self._device)
        finally:
            handle.end()
        if error is None:
            self._handle = handle

    def _recorded(self, operation: str) -> _core.GraphHandle:
        if self._handle is None:
            raise _core.Error(
                f"{operation}: expected a graph whose `with` block has finished without an error"
            )
        return self._handle

    @cached_property
    def _parameters(self) -> dict[str, dict[int, tuple[str, Parameter]]]:
        """For each parameter name, the commands that have it."""
        found: dict[str, dict[int, tuple[str, Parameter]]] = {}
        for index, command in enumerate(self.commands):
            for parameter in command.parameters:
                if parameter.space != "threadgroup":
                    found.setdefault(parameter.name, {})[index] = command.name, parameter
        return found

    @property
    def commands(self) -> list[Command]:
        """What was recorded, in order."""
        return [
            Command(name, arguments.reflect(parameters), barrier)
            for name, parameters, barrier in self._recorded("commands").commands()
        ]

    def replay(self) -> None:
        """Queues the recorded work and returns at once."""
        handle = self._recorded("replay")
        deferral.settle(self._device, required=True)
        for prepare in self._preparations:
            prepare()
        handle.replay()

    def rebind(
        self, old: Buffer | int | None = None, new: Buffer | None = None, /, **values: object
    ) -> None:
        """Changes arguments for later replays. If it raises, nothing has changed.

        - `rebind(old, new)` puts buffer `new` wherever `old`, or a slice of it, is used.
        - `rebind(a=2.0, x=buffer)` sets those parameters in every dispatch that has them.
        - `rebind(3, a=2.0)` sets them in `commands[3]` alone.
        """
        if isinstance(old, Buffer) and isinstance(new, Buffer) and not values:
            self._recorded("rebind").replace(old, new)
        elif isinstance(old, int | None) and new is None and values:
            self._recorded("rebind").change(list(self._changes(old, values)))
        else:
            raise TypeError(
                "rebind: expected two buffers, or values by name after an optional command index, "
                f"got {type(old).__name__}, {type(new).__name__} and {len(values)} named values"
            )

    def _changes(
        self, only: int | None, values: Mapping[str, object]
    ) -> Iterable[tuple[int, str, object]]:
        for name, value in values.items():
            users = self._parameters.get(name, {})
            if only is not None:
                users = {only: users[only]} if only in users else {}
            if not users:
                where = "the graph" if only is None else f"command {only}"
                known = [n for n, by in self._parameters.items() if only is None or only in by]
                raise ValueError(f"rebind: expected a parameter of {where} ({known}), got {name!r}")
            if isinstance(value, np.ndarray) and value.ndim:
                raise TypeError(f"rebind: expected a buffer for {name!r}, got a NumPy array")
            for index, (kernel, parameter) in users.items():
                context = arguments.site(kernel, parameter)
                yield index, name, arguments.structured(context, parameter, value, arguments.plain)
